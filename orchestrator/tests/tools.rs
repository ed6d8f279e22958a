//! The commands that need no lab and no root.

use std::fs;
use std::path::Path;
use std::process::Command;

fn testbed(folder: &Path, words: &str) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_testbed"))
        .args(words.split(' '))
        .current_dir(folder)
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

#[test]
fn init_writes_a_lab_with_its_program_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, script) = (folder.path(), folder.path().join("policy.py"));
    fs::write(&script, "mine").unwrap();
    assert_eq!(testbed(folder, "init lab5-policy").0, Some(2));
    assert_eq!(
        (
            fs::read_dir(folder).unwrap().count(),
            &*fs::read_to_string(&script).unwrap()
        ),
        (1, "mine")
    );
    fs::remove_file(&script).unwrap();
    assert_eq!(
        ["init lab5-policy", "check lab5-policy.yaml"].map(|words| testbed(folder, words).0),
        [Some(0); 2]
    );
    assert!(script.exists());
}

#[test]
fn every_command_has_an_example_a_man_page_and_completion() {
    let folder = tempfile::tempdir().unwrap();
    let say = |words: &str| testbed(folder.path(), words).1;
    let (help, completions, _) = (say("--help"), say("completions bash"), say("man ."));
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.starts_with("  help"));
    let commands: Vec<_> = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert!(commands.len() > 25);
    for command in commands {
        assert!(
            say(&format!("{command} --help")).contains("Example"),
            "{command}"
        );
        assert!(
            folder.path().join(format!("testbed-{command}.1")).exists()
                && completions.contains(&format!("testbed,{command})"))
        );
    }
}

#[test]
fn every_drawing_shows_every_node_and_link() {
    let draw = |format: &str| {
        let arguments = ["graph", "fig2", "--format", format];
        String::from_utf8(
            std::process::Command::new(env!("CARGO_BIN_EXE_testbed"))
                .args(arguments)
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    for (format, link, name) in [
        ("svg", "<path", ">ovs6<"),
        ("dot", "\" -- \"", "\"ovs6\""),
        ("mermaid", " --- ", "\"ovs6\""),
    ] {
        let text = draw(format);
        assert!(
            text.matches(link).count() == 26 && text.contains(name) && text.contains("100 Mbit/s"),
            "{text}"
        );
    }
}
