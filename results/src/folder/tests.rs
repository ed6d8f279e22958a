//! Resumes, merges and reports folders, whose runs are copies of one that the first release saved.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Barrier;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tempfile::TempDir;
use testbed_labfile::{BadInput, FileUse};
use testbed_units::Seed;

use super::{Folder, RunFolder, Writer, merge};
use crate::inputs::{self, Snapshot};
use crate::manifest::{Experiment, RunId};
use crate::report::Report;
use crate::{Failure, FailureKind};

const RELEASED: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../orchestrator/tests/labs/format-1/results"
);

/// A working folder, and an experiment whose runs read `policy.py` and `data`.
struct Setup {
    folder: TempDir,
    experiment: Experiment,
}

impl Setup {
    fn new() -> Self {
        let setup = Self {
            folder: tempfile::tempdir().unwrap(),
            experiment: Folder(RELEASED.into()).experiment().unwrap(),
        };
        setup.write("policy.py", "abc");
        setup
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// What is known after a run that has read both files.
    fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::new(self.folder.path());
        let run = snapshot.add_run(&used(&["policy.py", "data"], &[]), SystemTime::now());
        assert_eq!(run, Ok(Vec::new()));
        snapshot
    }

    fn open(&self, out: &str) -> Result<Writer> {
        let mut snapshot = Snapshot::new(self.folder.path());
        Writer::open(&self.path(out), &self.experiment.manifest, &mut snapshot)
    }

    fn id(&self, index: usize) -> RunId {
        self.experiment.manifest.runs(None).remove(index)
    }

    fn save_run(&self, out: &str, index: usize) {
        let id = self.id(index);
        let released = Folder(RELEASED.into()).run(&id);
        let lab = released.lab().unwrap();
        let tables = released.tables().unwrap();
        let mut result = released.result().unwrap();
        result.machine.testbed = crate::VERSION.into();
        let writer = self.open(out).unwrap();
        let claim = writer.claim(&id).unwrap();
        let saved = writer.save(&claim, &lab, &result, &tables, &self.snapshot());
        saved.unwrap();
    }

    fn copy_released(&self, out: &str) {
        let mut copy = Command::new("cp");
        copy.args(["-r", RELEASED]).arg(self.path(out));
        assert!(copy.status().unwrap().success());
    }

    /// Draws the report, and returns its summary.
    fn report(&self, out: &str) -> serde_json::Value {
        let saved = merge(&[self.path(out)]).unwrap();
        let results = saved.results();
        let mut report = Report::of(&saved.experiment, &results).with_failures(saved.failures());
        report
            .write(&saved, None, |_, _, _, _| None, &self.path(out))
            .unwrap();
        serde_json::from_str(&self.read(&format!("{out}/summary.json"))).unwrap()
    }

    fn restore(&self, run: &RunFolder, working_folder: &Path) -> Result<Option<inputs::Restored>> {
        inputs::restore(&run.digests()?, &run.0, working_folder)
    }
}

fn used(read: &[&str], written: &[&str]) -> FileUse {
    let owned = |paths: &[&str]| paths.iter().map(|&path| path.into()).collect();
    FileUse {
        read: owned(read),
        written: owned(written),
    }
}

/// A moment that is before the times of all files written from now on, which go by a coarse clock.
fn start_of_run() -> SystemTime {
    let now = SystemTime::now();
    std::thread::sleep(Duration::from_millis(20));
    now
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, text: &str) {
    let why = result.err().expect("it was accepted");
    assert!(
        why.is::<BadInput>() && why.to_string().contains(text),
        "{why}"
    );
}

#[test]
fn a_digest_is_sha256_and_leaves_out_fifos() {
    let setup = Setup::new();
    let made = Command::new("mkfifo").arg(setup.path("data")).status();
    assert!(made.unwrap().success());
    let read = setup.snapshot().digests().read;
    assert_eq!(Vec::from_iter(read.keys()), ["policy.py"]);
    assert!(read["policy.py"].sha256.starts_with("ba7816bf8f01cfea"));
}

#[test]
fn an_edited_or_missing_script_refuses_a_resume_and_a_merge() {
    let setup = Setup::new();
    setup.save_run("one", 0);
    setup.write("policy.py", "edited");
    assert_refused(setup.open("one"), "policy.py");

    setup.save_run("two", 1);
    let merged = merge(&[setup.path("one"), setup.path("two")]);
    assert_refused(merged.map_err(Into::into), "policy.py");

    fs::remove_file(setup.path("policy.py")).unwrap();
    assert_refused(setup.open("one"), "policy.py");
}

#[test]
fn what_a_run_makes_may_change_and_what_it_only_reads_may_not() {
    let setup = Setup::new();
    let mut snapshot = setup.snapshot();
    let mut run = |change: &str, read: &[&str], written: &[&str]| {
        let started = start_of_run();
        setup.write(change, &format!("{started:?}"));
        let added = snapshot.add_run(&used(read, written), started);
        added.map_err(anyhow::Error::from)
    };
    run("built", &["built"], &["built"]).unwrap();
    run("built", &["built"], &["built"]).unwrap();
    run("unread", &[], &[]).unwrap();
    assert_refused(run("module.py", &["module.py"], &[]), "module.py changed");
    let compiled = ["__pycache__/module.cpython-311.pyc"];
    assert_refused(run("module.py", &compiled, &[]), "module.py changed");
    assert_refused(run("policy.py", &[], &[]), "policy.py changed");
    let rebuilt = run("policy.py", &["policy.py"], &["policy.py"]);
    assert_refused(rebuilt, "policy.py changed");
    run("policy.py", &[], &["policy.py"]).unwrap();
}

#[test]
fn a_rerun_gets_the_saved_script_or_is_told_what_is_missing() {
    let setup = Setup::new();
    setup.write("data", &"large".repeat(100_000));
    setup.save_run("out", 0);
    let run = Folder(setup.path("out")).run(&setup.id(0));
    assert!(setup.restore(&run, &setup.path("")).unwrap().is_none());

    setup.write("policy.py", "edited");
    let restored = setup.restore(&run, &setup.path("")).unwrap().unwrap();
    let script = fs::read_to_string(restored.folder.path().join("policy.py"));
    assert_eq!(script.unwrap(), "abc");
    assert_eq!(restored.unusable, ["policy.py"]);
    assert_refused(setup.restore(&run, &setup.path("out")), "data is missing");
}

#[test]
fn a_folder_of_the_first_release_resumes_and_the_report_names_both_releases() {
    let mut setup = Setup::new();
    setup.experiment.manifest.testbed = crate::VERSION.into();
    setup.copy_released("out");
    fs::remove_dir_all(Folder(setup.path("out")).run(&setup.id(0)).0).unwrap();
    setup.save_run("out", 0);
    assert_eq!(setup.report("out")["missing_runs"], 0);
    let releases = format!("made by 2 releases of testbed (0.1.0, {})", crate::VERSION);
    assert!(setup.read("out/report.html").contains(&releases));
}

#[test]
fn a_failure_is_in_every_output_until_the_run_is_made() {
    let setup = Setup::new();
    let failure = Failure::new(&setup.id(0), FailureKind::Failed, "h1 is gone".into());
    let logs = [("logs/h1.log".into(), "last words".into())].into();
    setup
        .open("out")
        .unwrap()
        .save_failure(&failure, &logs)
        .unwrap();
    let log = "out/failures/point1-default-seed1/logs/h1.log";
    assert_eq!(setup.read(log), "last words");
    assert_eq!(setup.report("out")["failures"][0]["cause"], "h1 is gone");
    for name in ["out/report.html", "out/summary.md"] {
        let text = setup.read(name);
        assert!(text.contains("h1 is gone"), "{text}");
        assert!(
            text.contains("1 failed or damaged; 7 not made yet"),
            "{text}"
        );
    }
    let junit = setup.read("out/junit.xml");
    assert!(
        junit.contains("<failure message=\"h1 is gone\"/>"),
        "{junit}"
    );

    setup.save_run("out", 0);
    assert_eq!(setup.report("out")["failures"], serde_json::json!([]));
    assert_eq!(fs::read_dir(setup.path("out/failures")).unwrap().count(), 0);
}

#[test]
fn damaged_files_are_named_and_the_rest_is_reported() {
    let setup = Setup::new();
    setup.copy_released("out");
    setup.write("out/runs/point1-default-seed1/run.json", "{");
    setup.write("out/runs/point1-default-seed2/links.json", "[");
    let summary = setup.report("out");
    assert_eq!(summary["runs"].as_array().unwrap().len(), 7);
    for (index, file) in ["seed1/run.json", "seed2/links.json"].iter().enumerate() {
        let cause = summary["failures"][index]["cause"].as_str().unwrap();
        assert!(cause.contains(file) && cause.contains("delete"), "{cause}");
    }
    assert!(setup.read("out/junit.xml").contains("failures=\"2\""));

    let resumed = setup.open("out").unwrap().saved_result(&setup.id(0));
    assert_refused(resumed.map_err(Into::into), "delete");
}

#[test]
fn a_run_is_claimed_by_one_writer_and_other_runs_stay_free() {
    let setup = Setup::new();
    let first = setup.open("out").unwrap();
    let second = setup.open("out").unwrap();
    let _claim = first.claim(&setup.id(0)).unwrap();
    assert!(second.claim(&setup.id(0)).is_none());
    assert!(second.claim(&setup.id(1)).is_some());
}

#[test]
fn of_experiments_that_race_for_a_new_folder_one_gets_it() {
    const RIVALS: usize = 4;
    let setup = Setup::new();
    let start = Barrier::new(RIVALS);
    let open_with_seed = |seed| {
        let mut manifest = setup.experiment.manifest.clone();
        manifest.seeds = vec![Seed(seed as u64)];
        start.wait();
        Writer::open(&setup.path("out"), &manifest, &mut setup.snapshot()).is_ok()
    };
    let mut winners = 0;
    std::thread::scope(|scope| {
        let mut rivals = Vec::new();
        for seed in 0..RIVALS {
            rivals.push(scope.spawn(move || open_with_seed(seed)));
        }
        for rival in rivals {
            winners += usize::from(rival.join().unwrap());
        }
    });
    assert_eq!(winners, 1);
}

#[test]
fn no_character_makes_junit_malformed() {
    let setup = Setup::new();
    let cause = String::from_iter(('\0'..'\u{100}').chain('\u{fff0}'..'\u{10010}'));
    let failure = Failure::new(&setup.id(0), FailureKind::Failed, cause);
    let writer = setup.open("out").unwrap();
    writer.save_failure(&failure, &Default::default()).unwrap();
    setup.report("out");
    roxmltree::Document::parse(&setup.read("out/junit.xml")).unwrap();
}
