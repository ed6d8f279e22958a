//! The commands that write files lose none of the user's. No test here needs a lab.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Output};

use nix::unistd::geteuid;
use tempfile::TempDir;

const LAB: &str = "topology: single\n";
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/labs/format-1");
const NOBODY: u32 = 65534;

/// A temporary folder that has `lab.yaml`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::write(folder.path("lab.yaml"), LAB).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a shell script, which has the binary as `$0`, and checks its exit code.
    #[track_caller]
    fn run(&self, script: &str, code: i32) -> Output {
        let output = Command::new("sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_testbed")])
            .env("TESTBED_STATE", self.path("state"))
            .env("FIXTURES", FIXTURES)
            .current_dir(self.0.path())
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(code), "{script}: {output:?}");
        output
    }
}

fn complains_of(output: &Output, text: &str) -> bool {
    String::from_utf8_lossy(&output.stderr).contains(text)
}

#[test]
fn no_command_writes_over_a_lab_file_or_through_a_link() {
    let folder = Folder::new();
    symlink("lab.yaml", folder.path("link")).unwrap();
    for command in [
        "graph lab.yaml --format svg -o",
        "capture h1 -w",
        "import \"$FIXTURES/routers.clab.yml\" -o",
    ] {
        let direct = folder.run(&format!("$0 {command} lab.yaml"), 2);
        assert!(complains_of(&direct, "lab.yaml exists already"));
        let linked = folder.run(&format!("$0 {command} link"), 2);
        assert!(complains_of(&linked, "link is a symbolic link"));
    }
    assert_eq!(folder.read("lab.yaml"), LAB);
}

#[test]
fn a_picture_is_replaced_with_a_note() {
    let folder = Folder::new();
    let first = folder.run("$0 graph lab.yaml -o lab.svg", 0);
    assert!(!complains_of(&first, "replaced"));
    let second = folder.run("$0 graph dumbbell -o lab.svg", 0);
    assert!(complains_of(&second, "replaced the earlier picture"));
    assert!(folder.read("lab.svg").contains(">s2<"));
}

#[test]
fn empty_files_pipes_and_standard_output_take_a_picture() {
    let folder = Folder::new();
    let picture = folder.run("$0 graph lab.yaml", 0).stdout;
    for script in [
        "$0 graph lab.yaml -o -",
        "$0 graph lab.yaml -o /dev/stdout >file && cat file",
        "touch empty && $0 graph lab.yaml -o empty >&2 && cat empty",
        "mkfifo pipe; timeout 60 cat pipe & $0 graph lab.yaml -o pipe >&2 && wait",
    ] {
        let printed = folder.run(script, 0).stdout;
        assert_eq!(printed.trim_ascii(), picture.trim_ascii(), "{script}");
    }
}

#[test]
fn man_replaces_its_own_pages_only() {
    let folder = Folder::new();
    folder.run("$0 man pages", 0);
    let again = folder.run("$0 man pages", 0);
    assert!(complains_of(&again, "replaced"));

    folder.run("mkdir mine && cp lab.yaml mine/testbed.1", 0);
    folder.run("$0 man mine", 2);
    assert_eq!(folder.read("mine/testbed.1"), LAB);
    assert_eq!(fs::read_dir(folder.path("mine")).unwrap().count(), 1);
}

#[test]
fn a_report_replaces_an_earlier_report_only() {
    let folder = Folder::new();
    folder.run("cp -r \"$FIXTURES/results\" .", 0);
    folder.run("$0 report results --out twice", 0);
    folder.run("$0 report results --out twice", 0);

    folder.run("mkdir mine && cp lab.yaml mine/summary.md", 0);
    folder.run("$0 report results --out mine", 2);
    assert_eq!(folder.read("mine/summary.md"), LAB);
    assert_eq!(fs::read_dir(folder.path("mine")).unwrap().count(), 1);
}

#[test]
fn outputs_belong_to_the_user_behind_sudo() {
    let folder = Folder::new();
    // Only root can give files away. Anyone else must keep them, and not fail.
    let user = geteuid();
    let owner = if user.is_root() {
        NOBODY
    } else {
        user.as_raw()
    };
    for (command, file) in [
        ("graph lab.yaml -o lab.svg", "lab.svg"),
        ("import \"$FIXTURES/routers.clab.yml\" -o new", "new"),
        ("init lab5-policy", "policy.py"),
        ("man pages", "pages/testbed.1"),
    ] {
        folder.run(&format!("SUDO_UID={NOBODY} $0 {command}"), 0);
        assert_eq!(folder.path(file).metadata().unwrap().uid(), owner, "{file}");
    }
    assert_eq!(folder.path("pages").metadata().unwrap().uid(), owner);
}
