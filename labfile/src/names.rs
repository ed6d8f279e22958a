//! Names: which are allowed, ranges of them, and what was probably meant.

use crate::limits;

const MOST_LISTED: usize = 32;

/// Names become host names, file names and words of commands, so they are kept plain.
pub fn check(name: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if name.len() > limits::NAME_LENGTH {
        return Err(format!(
            "a name has at most {} characters",
            limits::NAME_LENGTH
        ));
    }
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric())
        || !name.chars().all(is_plain)
        || name.contains("..")
    {
        return Err(format!(
            "{name:?} cannot be a name; use letters, digits, '-', '_' and '.', as in {:?}",
            nearest_allowed(name)
        ));
    }
    Ok(())
}

pub fn nearest_allowed(text: &str) -> String {
    let words: Vec<_> = text
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|w| !w.is_empty())
        .collect();
    let name: String = words
        .join("-")
        .trim_start_matches(['_', '-'])
        .chars()
        .take(limits::NAME_LENGTH)
        .collect();
    if name.is_empty() { "lab".into() } else { name }
}

/// `h1..h3` and `h1..3` are h1, h2 and h3; `n08..n10` keeps its zeros. A plain name is itself.
pub fn expand(text: &str) -> Result<Vec<String>, String> {
    let Some((first, last)) = text.split_once("..") else {
        return check(text).map(|()| vec![text.into()]);
    };
    let [(stem, from), (other_stem, to)] = [first, last].map(|end| {
        let end = end.trim();
        end.split_at(end.trim_end_matches(|c: char| c.is_ascii_digit()).len())
    });
    let is_one_stem = other_stem.is_empty() || other_stem.eq_ignore_ascii_case(stem);
    let (Ok(start), Ok(end), true) = (from.parse::<u64>(), to.parse::<u64>(), is_one_stem) else {
        return Err(format!("{text:?} is not a range; write one like h1..h4"));
    };
    if start > end {
        return Err(format!(
            "the range {text:?} runs backwards; write {stem}{to}..{stem}{from}"
        ));
    }
    if end - start >= limits::HOSTS as u64 {
        return Err(format!(
            "the range {text:?} is over the limit of {} names",
            limits::HOSTS
        ));
    }
    let name = |number: u64| format!("{stem}{number:0width$}", width = from.len());
    check(&name(end))?;
    Ok((start..=end).map(name).collect())
}

/// `unknown switch "s9"; did you mean "s1"?`, or else the choices.
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name: String = name.chars().take(2 * limits::NAME_LENGTH).collect();
    let known: Vec<_> = known.into_iter().collect();
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.iter().min_by_key(|other| distance(other));
    match nearest.filter(|other| distance(other) <= 1.max(name.len() / 3)) {
        Some(other) => format!("unknown {what} {name:?}; did you mean {other:?}?"),
        None if known.is_empty() => format!("unknown {what} {name:?}; the lab has none"),
        None => {
            let more = if known.len() > MOST_LISTED {
                ", …"
            } else {
                ""
            };
            format!(
                "unknown {what} {name:?}; choose from {}{more}",
                known[..known.len().min(MOST_LISTED)].join(", ")
            )
        }
    }
}

/// The name under which a process runs a lab's workload.
pub fn of_run(lab: &str, pid: u32) -> String {
    let suffix = format!("-run{pid}");
    format!(
        "{lab:.room$}{suffix}",
        room = super::limits::NAME_LENGTH - suffix.len()
    )
}

/// The parts of what [`of_run`] returned. The lab's name may have been cut short.
pub fn split_run(name: &str) -> Option<(&str, u32)> {
    let (lab, pid) = name.rsplit_once("-run")?;
    Some((lab, pid.parse().ok()?))
}
