//! Finds the words of shell commands that may be paths of files that they read. Nothing is
//! expanded or run, and the file system is not asked.

use std::collections::BTreeSet;
use std::mem;
use std::path::{Component, Path, PathBuf};

/// The word after one of these names a file that is written.
const BEFORE_OUTPUT: [&str; 6] = [">", "-o", "--output", "--logfile", "tee", "touch"];
const OPERATORS: &str = ";&|()<>`\n";
/// How many levels of `sh -c "…"` are looked into.
const DEEPEST_QUOTING: usize = 3;

#[derive(Default)]
struct Paths {
    named: BTreeSet<String>,
    written: BTreeSet<String>,
}

impl Paths {
    fn add_line(&mut self, line: &str, mut folder: PathBuf, depth: usize) {
        let mut previous = String::new();
        for word in split(line) {
            if previous == "cd" {
                folder.push(&word);
            }
            self.add_word(&previous, &word, &folder);
            if previous == "-m" {
                // Python takes the name of a module there.
                let module = word.replace('.', "/");
                self.add_word(&previous, &format!("{module}.py"), &folder);
                self.add_word(&previous, &format!("{module}/__main__.py"), &folder);
            }
            if let Some((option, value)) = word.split_once('=') {
                self.add_word(option, value, &folder);
            }
            if word.contains(' ') && depth < DEEPEST_QUOTING {
                self.add_line(&word, folder.clone(), depth + 1);
            }
            previous = word;
        }
    }

    fn add_word(&mut self, previous: &str, word: &str, folder: &Path) {
        let word = word.strip_prefix("$PWD/").unwrap_or(word);
        let path: PathBuf = folder
            .join(word)
            .components()
            .filter(|part| *part != Component::CurDir)
            .collect();
        let name = path.to_string_lossy().into_owned();
        if BEFORE_OUTPUT.contains(&previous) || word.ends_with(".log") {
            self.written.insert(name);
        } else {
            self.named.insert(name);
        }
    }
}

/// The words that could name a file, but for those that one of the lines plainly writes.
pub(super) fn possible_inputs<'a>(lines: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let mut paths = Paths::default();
    for line in lines {
        paths.add_line(line, PathBuf::new(), 0);
    }
    &paths.named - &paths.written
}

/// Splits a line as a shell does. Each character of an operator is a word of its own.
fn split(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut open_quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        if open_quote == Some(character) {
            open_quote = None;
        } else if character == '\\' && open_quote != Some('\'') {
            word.extend(characters.next());
        } else if open_quote.is_some() {
            word.push(character);
        } else if matches!(character, '\'' | '"') {
            open_quote = Some(character);
        } else if OPERATORS.contains(character) {
            words.push(mem::take(&mut word));
            words.push(character.into());
        } else if character.is_whitespace() {
            words.push(mem::take(&mut word));
        } else {
            word.push(character);
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::possible_inputs;

    #[test]
    fn a_path_is_found_however_the_shell_is_given_it() {
        for (line, path) in [
            ("python3 ./policy.py;true", "policy.py"),
            ("python3 'my policy.py'", "my policy.py"),
            ("python3 my\\ policy.py", "my policy.py"),
            ("sh -c \"python3 $PWD/policy.py\"", "policy.py"),
            ("cd sub && ./job", "sub/job"),
            ("CONFIG=faucet.yaml faucet", "faucet.yaml"),
            ("sort<data", "data"),
            ("python3 -m mine.policy", "mine/policy.py"),
        ] {
            assert!(possible_inputs([line]).contains(path), "{line}");
        }
    }

    #[test]
    fn a_file_that_any_line_writes_is_no_input() {
        for line in ["a >x", "a 2>> ./x", "a --logfile=x", "a | tee x"] {
            assert!(!possible_inputs([line, "cat x"]).contains("x"), "{line}");
        }
    }
}
