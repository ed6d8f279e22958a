//! The files of `topologies/`, built into the program.

use include_dir::{Dir, include_dir};

static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/topologies");

/// A Python file that bundled labs run.
#[derive(Clone, Copy, PartialEq)]
pub struct Program {
    pub module: &'static str,
    pub text: &'static str,
}

impl Program {
    pub fn file_name(self) -> String {
        format!("{}.py", self.module)
    }
}

/// The name without `extension`, and the text, of each file that has that.
fn files_with(extension: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    FOLDER.files().filter_map(move |file| {
        let name = file.path().to_str()?.strip_suffix(extension)?;
        Some((name, file.contents_utf8()?))
    })
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    files_with(".yaml").map(|(name, _)| name)
}

/// The usual spelling of a lab's name, and the lab's text.
pub fn lab(wanted: &str) -> Option<(&'static str, &'static str)> {
    files_with(".yaml").find(|(name, _)| name.eq_ignore_ascii_case(wanted))
}

/// The programs that a bundled lab runs, and then those that they import.
pub fn programs_of(lab_text: &str) -> Vec<Program> {
    let all = || files_with(".py").map(|(module, text)| Program { module, text });
    let words = Vec::from_iter(lab_text.split([' ', '\n', ',', '}', '/']));
    let is_run = |program: &Program| {
        words.contains(&program.file_name().as_str())
            || words
                .array_windows()
                .any(|it| *it == ["-m", program.module])
    };
    let mut programs = Vec::from_iter(all().filter(is_run));
    for library in all() {
        let import = format!("from {} import", library.module);
        if programs.iter().any(|it| it.text.contains(&import)) && !programs.contains(&library) {
            programs.push(library);
        }
    }
    programs
}

/// A lab that looks for its programs among its `files` gets them there, so that it runs in any
/// folder. If it has `files` of its own, those must be its last key.
pub(crate) fn with_programs(lab_text: &str) -> String {
    let mut text = lab_text.to_owned();
    if !lab_text.contains("PYTHONPATH=$TESTBED_FILES") {
        return text;
    }
    if !lab_text.contains("\nfiles:\n") {
        text += "\nfiles:\n";
    }
    for program in programs_of(lab_text) {
        text += &format!("  {}: |\n", program.file_name());
        for line in program.text.lines() {
            text += &format!("    {line}\n");
        }
    }
    text
}
