//! Whether the bundled labs of Spark and Hadoop would find their framework. Nothing is started.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use testbed_runtime::linux::process::find_program;

use super::finding::{Finding, Without};

pub(super) fn spark() -> Finding {
    Finding::new(
        "Spark",
        release_in("SPARK_HOME", "bin/spark-class"),
        Without::Instead("the labs spark and fig2-spark do not start"),
        &remedy("SPARK_HOME"),
    )
}

pub(super) fn hadoop() -> Finding {
    Finding::new(
        "Hadoop",
        release_in("HADOOP_HOME", "share/hadoop/mapreduce"),
        Without::Instead("the labs hadoop and fig2-hadoop do not start"),
        &remedy("HADOOP_HOME"),
    )
}

/// `landmark` is a path that each release has.
fn release_in(variable: &str, landmark: &str) -> Result<String> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty());
    let home = PathBuf::from(value.with_context(|| format!("{variable} is not set"))?);
    ensure!(
        home.join(landmark).exists(),
        "{variable} is {}, which has no {landmark}",
        home.display()
    );
    let has_java = std::env::var_os("JAVA_HOME").is_some() || find_program("java").is_some();
    ensure!(has_java, "there is no java");
    Ok(format!("in {}", home.display()))
}

fn remedy(variable: &str) -> String {
    format!(
        "install Java 17 and set {variable} to an unpacked release, or run \
         `eval \"$(ci/frameworks)\"` in testbed's source; `sudo -E` passes it on"
    )
}
