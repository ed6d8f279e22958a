//! Names: which are allowed, ranges of them, what a misspelt one probably meant, and those of runs.

use testbed_units::quoted;

use crate::limits::{self, NAME_LENGTH};

/// A message lists at most this many choices.
const MAX_LISTED: usize = 40;
/// A name is taken for a misspelling if at most one in this many characters is wrong.
const CHARACTERS_PER_TYPO: usize = 3;
/// In the name of a run, this stands between the lab's name and the process id.
const RUN_SEPARATOR: &str = "-run";

/// Refuses all but plain names, since names become host names, file names and words of commands.
pub fn check(name: &str) -> Result<(), String> {
    if name.len() > NAME_LENGTH {
        return Err(format!("a name has at most {NAME_LENGTH} characters"));
    }
    if !is_plain(name) {
        let suggestion = nearest_allowed(name);
        return Err(format!(
            "{name} cannot be a name; use letters, digits, '-', '_' and '.', as in {suggestion}",
            name = quoted(name),
            suggestion = quoted(suggestion)
        ));
    }
    Ok(())
}

fn is_plain(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    let looks_like_range = name.contains("..");
    starts_well && name.chars().all(is_allowed) && !looks_like_range
}

/// Makes a name out of any text: `my lab (2)` gives `my-lab-2`.
pub fn nearest_allowed(text: &str) -> String {
    let words: Vec<&str> = text
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let joined = words.join("-");
    let name = joined.trim_start_matches(['_', '-']);
    if name.is_empty() {
        return "lab".into();
    }
    name.chars().take(NAME_LENGTH).collect()
}

/// The names that `text` stands for. `h1..h3` and `h1..3` are h1, h2 and h3, and `n08..n10` keeps
/// its zeros. A plain name stands for itself.
pub fn expand(text: &str) -> Result<Vec<String>, String> {
    let Some((first, last)) = text.split_once("..") else {
        check(text)?;
        return Ok(vec![text.into()]);
    };
    let (stem, start_digits) = split_stem_and_digits(first.trim());
    let (last_stem, end_digits) = split_stem_and_digits(last.trim());

    let not_a_range = || {
        format!(
            "{text} is not a range; write one like h1..h4",
            text = quoted(text)
        )
    };
    if !last_stem.is_empty() && !last_stem.eq_ignore_ascii_case(stem) {
        return Err(not_a_range());
    }
    let start: u64 = start_digits.parse().map_err(|_| not_a_range())?;
    let end: u64 = end_digits.parse().map_err(|_| not_a_range())?;
    if start > end {
        return Err(format!(
            "the range {text} runs backwards; write {stem}{end_digits}..{stem}{start_digits}",
            text = quoted(text)
        ));
    }
    if end - start >= limits::HOSTS as u64 {
        return Err(format!(
            "the range {text} is over the limit of {} names",
            limits::HOSTS,
            text = quoted(text)
        ));
    }

    let width = start_digits.len();
    let name_of = |number: u64| format!("{stem}{number:0width$}");
    // The last name is the longest, so the others pass if it does.
    check(&name_of(end))?;
    Ok((start..=end).map(name_of).collect())
}

/// Splits `rack08` into `rack` and `08`.
fn split_stem_and_digits(name: &str) -> (&str, &str) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    name.split_at(stem.len())
}

/// The message `unknown switch "s9"; did you mean "s1"?`. If no known name is close, it lists them.
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name: String = name.chars().take(2 * NAME_LENGTH).collect();
    let known: Vec<&str> = known.into_iter().collect();
    format!(
        "unknown {what} {name}; {}",
        hint(&name, &known),
        name = quoted(&name)
    )
}

fn hint(name: &str, known: &[&str]) -> String {
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    let Some(nearest) = known.iter().min_by_key(|other| distance(other)) else {
        return "the lab has none".into();
    };
    let max_typos = (name.len() / CHARACTERS_PER_TYPO).max(1);
    if distance(nearest) <= max_typos {
        return format!("did you mean {nearest}?", nearest = quoted(nearest));
    }
    if known.len() > MAX_LISTED {
        return format!("choose from {}, …", known[..MAX_LISTED].join(", "));
    }
    format!("choose from {}", known.join(", "))
}

/// The name under which the process `pid` runs a lab's workload, such as `fig2-run1234`.
pub fn of_run(lab: &str, pid: u32) -> String {
    let suffix = format!("{RUN_SEPARATOR}{pid}");
    let room = NAME_LENGTH - suffix.len();
    format!("{lab:.room$}{suffix}")
}

/// The lab's name and the process id that [`of_run`] joined. The name may have been cut short.
pub fn split_run(name: &str) -> Option<(&str, u32)> {
    let (lab, pid) = name.rsplit_once(RUN_SEPARATOR)?;
    Some((lab, pid.parse().ok()?))
}
