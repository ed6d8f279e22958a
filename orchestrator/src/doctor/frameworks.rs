//! Whether the bundled labs of Spark and Hadoop would find their framework. Nothing is started.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use testbed_runtime::linux::process::find_program;

use super::finding::{Finding, Without};

struct Release {
    variable: &'static str,
    /// A path that each release has.
    landmark: &'static str,
    /// The version is at the end of the name of a jar in this folder, which starts like this.
    jar_folder: &'static str,
    jar_prefix: &'static str,
    /// `ci/check-frameworks` runs the labs and their agents with these.
    tested_series: [&'static str; 2],
}

const SPARK: Release = Release {
    variable: "SPARK_HOME",
    landmark: "bin/spark-class",
    jar_folder: "jars",
    jar_prefix: "spark-core_",
    tested_series: ["3.5", "4.1"],
};

const HADOOP: Release = Release {
    variable: "HADOOP_HOME",
    landmark: "share/hadoop/mapreduce",
    jar_folder: "share/hadoop/mapreduce",
    jar_prefix: "hadoop-mapreduce-client-core-",
    tested_series: ["3.3", "3.4"],
};

pub(super) fn spark() -> Finding {
    Finding::new(
        "Spark",
        find(&SPARK),
        Without::Instead("the labs spark, spark-jobs and fig2-spark do not start"),
        &remedy(SPARK.variable),
    )
}

pub(super) fn hadoop() -> Finding {
    Finding::new(
        "Hadoop",
        find(&HADOOP),
        Without::Instead("the labs hadoop, hadoop-jobs and fig2-hadoop do not start"),
        &remedy(HADOOP.variable),
    )
}

fn find(release: &Release) -> Result<String> {
    let Release {
        variable, landmark, ..
    } = release;
    let value = std::env::var_os(variable).filter(|value| !value.is_empty());
    let home = PathBuf::from(value.with_context(|| format!("{variable} is not set"))?);
    ensure!(
        home.join(landmark).exists(),
        "{variable} is {}, which has no {landmark}",
        home.display()
    );
    let has_java = std::env::var_os("JAVA_HOME").is_some() || find_program("java").is_some();
    ensure!(has_java, "there is no java");
    Ok(describe(release, &home))
}

fn describe(release: &Release, home: &Path) -> String {
    let version = version_in(release, home).unwrap_or_else(|| "an unknown version".into());
    let found = format!("{version} in {}", home.display());
    let mut tested = release.tested_series.iter();
    if tested.any(|series| version.starts_with(&format!("{series}."))) {
        return found;
    }
    let tested = release.tested_series.join(" and ");
    format!("{found}, which is not known to work; {tested} are")
}

fn version_in(release: &Release, home: &Path) -> Option<String> {
    let jars = fs::read_dir(home.join(release.jar_folder)).ok()?;
    jars.flatten().find_map(|jar| {
        let name = jar.file_name().into_string().ok()?;
        let rest = name.strip_prefix(release.jar_prefix)?;
        let version = rest.strip_suffix(".jar")?.rsplit('-').next()?;
        // A release also has jars that end in `-tests` or `-sources`.
        let is_number = version.starts_with(|first: char| first.is_ascii_digit());
        is_number.then(|| version.into())
    })
}

fn remedy(variable: &str) -> String {
    format!(
        "install Java 17 and set {variable} to an unpacked release, or run \
         `eval \"$(ci/frameworks)\"` in testbed's source; `sudo -E` passes it on"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_is_not_tested_is_named() {
        for (jar, version, is_tested) in [
            ("spark-core_2.12-3.5.7.jar", "3.5.7", true),
            ("spark-core_2.13-4.10.0.jar", "4.10.0", false),
            (
                "spark-core_2.13-4.1.1-tests.jar",
                "an unknown version",
                false,
            ),
        ] {
            let home = tempfile::tempdir().unwrap();
            fs::create_dir(home.path().join("jars")).unwrap();
            fs::write(home.path().join("jars").join(jar), "").unwrap();
            let text = describe(&SPARK, home.path());
            assert!(text.starts_with(version), "{text}");
            assert_eq!(text.contains("not known to work"), !is_tested, "{text}");
        }
    }
}
