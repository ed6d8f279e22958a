//! The files of `topologies/`, built into the program.

/// Pairs the name of each file with its text.
macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../topologies/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files!(
    "coflows.yaml",
    "fig2.yaml",
    "fig2-hadoop.yaml",
    "fig2-paper.yaml",
    "fig2-replicas.yaml",
    "fig2-spark.yaml",
    "hadoop.yaml",
    "lab1-queues.yaml",
    "lab2-openflow.yaml",
    "lab3-shuffle.yaml",
    "lab4-disks.yaml",
    "lab5-policy.yaml",
    "lab6-jobs.yaml",
    "lab7-spark.yaml",
    "leafspine-jobs.yaml",
    "leafspine-replicas.yaml",
    "learning-switch.yaml",
    "learning_switch.py",
    "link-rates.yaml",
    "mixed-sorts.yaml",
    "ospf.yaml",
    "policy.py",
    "raid-slots.yaml",
    "raid-streams.yaml",
    "shared-raid.yaml",
    "spark.yaml",
    "strides.yaml",
);

/// The name and the text of each lab.
fn labs() -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES
        .iter()
        .filter_map(|&(file, text)| Some((file.strip_suffix(".yaml")?, text)))
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    labs().map(|(name, _)| name)
}

/// The usual spelling of a lab's name, and the lab's text.
pub fn lab(wanted: &str) -> Option<(&'static str, &'static str)> {
    labs().find(|(name, _)| name.eq_ignore_ascii_case(wanted))
}

/// The file name and the text of each program that a bundled lab runs.
pub fn programs_of(lab_text: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES
        .iter()
        .copied()
        .filter(|(file, _)| file.ends_with(".py") && lab_text.contains(file))
}
