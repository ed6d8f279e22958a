//! Reads a link's speed from the label that a network's map gave it, such as `45 Mbps DS-3`,
//! `OC48/STM16` or `STM-4x2`.
//!
//! A label is cut into numbers and words. The first speed or kind of line among them counts, times
//! any factor beside it. A `+` adds another such part.

/// A SONET line OC-n is n times as fast as OC-1.
const OC_1: f64 = 51.84e6;
/// An SDH line STM-n is n times as fast as STM-1.
const STM_1: f64 = 155.52e6;

/// The older telephone lines, each with its letters and its level.
const NUMBERED_LINES: [(&str, f64, f64); 12] = [
    ("DS", 0.0, 64e3),
    ("DS", 1.0, 1.544e6),
    ("DS", 2.0, 6.312e6),
    ("DS", 3.0, 44.736e6),
    ("T", 1.0, 1.544e6),
    ("T", 2.0, 6.312e6),
    ("T", 3.0, 44.736e6),
    ("E", 1.0, 2.048e6),
    ("E", 2.0, 8.448e6),
    ("E", 3.0, 34.368e6),
    ("E", 4.0, 139.264e6),
    ("J", 1.0, 1.544e6),
];
/// Words that name a speed without any number.
const NAMED_LINES: [(&str, f64); 8] = [
    ("FE", 100e6),
    ("FASTETHERNET", 100e6),
    ("GE", 1e9),
    ("GBE", 1e9),
    ("GIGE", 1e9),
    ("GIGABIT", 1e9),
    ("GIGABITETHERNET", 1e9),
    ("WANPHY", 192.0 * OC_1),
];
const PREFIXES: [(&str, f64); 8] = [
    ("KILO", 1e3),
    ("MEGA", 1e6),
    ("GIGA", 1e9),
    ("GIG", 1e9),
    ("K", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
];
/// What may follow a prefix. Maps of networks count in bits, even where they write `MB`.
const UNIT_ENDINGS: [&str; 11] = [
    "", "B", "BS", "BPS", "BIT", "BITS", "BITPS", "BP", "PS", "E", "BE",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct LineSpeed {
    pub bits_per_second: f64,
    /// Whether the label adds up several lines. The Zoo's own figure is then that of one of them.
    pub is_bundle: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Number(f64),
    /// In upper case.
    Word(String),
    Times,
}

pub(super) fn of_label(label: &str) -> Option<LineSpeed> {
    let parts: Vec<LineSpeed> = label.split('+').filter_map(speed_of_part).collect();
    let first = parts.first()?;
    Some(LineSpeed {
        bits_per_second: parts.iter().map(|part| part.bits_per_second).sum(),
        is_bundle: parts.len() > 1 || first.is_bundle,
    })
}

fn speed_of_part(text: &str) -> Option<LineSpeed> {
    let tokens = tokens_of(text);
    for start in 0..tokens.len() {
        let (before, from_here) = tokens.split_at(start);
        let Some((speed, length)) = line_at_start_of(from_here) else {
            continue;
        };
        let count = match (before, &from_here[length..]) {
            ([.., Token::Number(count), Token::Times], _) => *count,
            (_, [Token::Times, Token::Number(count), ..]) => *count,
            _ => 1.0,
        };
        return Some(LineSpeed {
            bits_per_second: speed * count,
            is_bundle: count > 1.0,
        });
    }
    None
}

/// The speed that the first tokens name, and how many tokens that takes.
fn line_at_start_of(tokens: &[Token]) -> Option<(f64, usize)> {
    let of_two = match tokens {
        [Token::Number(number), Token::Word(word), rest @ ..] => {
            // In `2 T1`, the T is no prefix.
            let is_line = word == "T" && matches!(rest, [Token::Number(_), ..]);
            unit(word).filter(|_| !is_line).map(|unit| number * unit)
        }
        [Token::Word(word), Token::Number(level), ..] => numbered_line(word, *level),
        [Token::Word(first), Token::Word(second), ..] => named_line(&format!("{first}{second}")),
        _ => None,
    };
    if let Some(speed) = of_two {
        return Some((speed, 2));
    }
    match tokens {
        [Token::Word(word), ..] => Some((named_line(word)?, 1)),
        _ => None,
    }
}

fn unit(word: &str) -> Option<f64> {
    let is_its_prefix = |prefix: &str| {
        let ending = word.strip_prefix(prefix);
        ending.is_some_and(|ending| UNIT_ENDINGS.contains(&ending))
    };
    let found = PREFIXES.iter().find(|(prefix, _)| is_its_prefix(prefix));
    found.map(|&(_, factor)| factor)
}

fn numbered_line(letters: &str, level: f64) -> Option<f64> {
    match letters {
        "OC" | "STS" => Some(level * OC_1),
        "STM" => Some(level * STM_1),
        _ => {
            let mut lines = NUMBERED_LINES.iter();
            let found = lines.find(|line| line.0 == letters && line.1 == level);
            found.map(|&(_, _, speed)| speed)
        }
    }
}

fn named_line(word: &str) -> Option<f64> {
    let found = NAMED_LINES.iter().find(|(name, _)| *name == word);
    found.map(|&(_, speed)| speed)
}

fn tokens_of(text: &str) -> Vec<Token> {
    let text = text.to_uppercase().replace(['*', '×'], " X ");
    let mut rest = text.as_str();
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if first.is_ascii_digit() {
            length = length_of_run(rest, |c| c.is_ascii_digit() || c == '.' || c == ',');
            tokens.extend(number(&rest[..length]).map(Token::Number));
        } else if first.is_ascii_alphabetic() {
            length = length_of_run(rest, |c| c.is_ascii_alphabetic());
            add_word(&mut tokens, &rest[..length]);
        }
        rest = &rest[length..];
    }
    tokens
}

fn length_of_run(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

/// A comma before three digits marks thousands, and any other is a decimal comma.
fn number(text: &str) -> Option<f64> {
    let text = text.trim_end_matches(['.', ',']);
    let has_thousands = text.split(',').skip(1).all(|group| group.len() == 3);
    let comma = if has_thousands { "" } else { "." };
    text.replace(',', comma).parse().ok()
}

/// The sign for "times" often touches a word, as in `2xGE` and `10GEx4`.
fn add_word(tokens: &mut Vec<Token>, word: &str) {
    let follows_number = matches!(tokens.last(), Some(Token::Number(_)));
    let mut word = word;
    if follows_number && let Some(rest) = word.strip_prefix('X') {
        tokens.push(Token::Times);
        word = rest;
    }
    let stem = word.strip_suffix('X').unwrap_or(word);
    // These are the `c` of `OC-3c` and the `s` of `Mb/s`, which would hide a factor behind them.
    if !["", "C", "S"].contains(&stem) {
        tokens.push(Token::Word(stem.into()));
    }
    if stem != word {
        tokens.push(Token::Times);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_give_their_speeds() {
        let megabits = [
            ("OC-192c", 9953.28),
            ("oc48/STM16", 2488.32),
            ("IPLC STM-1", 155.52),
            ("STM-4x2", 1244.16),
            ("2 x OC-3c", 311.04),
            ("OC-3c x 2", 311.04),
            ("45 Mbps DS-3", 45.0),
            ("DS-3", 44.736),
            ("T1 (leased)", 1.544),
            ("4xE1", 8.192),
            ("34Mb/s", 34.0),
            ("34Mb/s*2", 68.0),
            ("2,5 Gbit/s", 2500.0),
            ("1,000 Mbps", 1000.0),
            ("< 2.5 Gbps", 2500.0),
            ("10GEx4", 40_000.0),
            ("2xGigE", 2000.0),
            ("10 Gigabit Ethernet", 10_000.0),
            ("Fast Ethernet", 100.0),
            ("622M + 155M", 777.0),
            ("512 kbps", 0.512),
        ];
        for (label, expected) in megabits {
            let found = of_label(label).map(|speed| speed.bits_per_second / 1e6);
            let is_right = found.is_some_and(|found| (found - expected).abs() < 1e-6);
            assert!(is_right, "{label}: {found:?}");
        }
    }

    #[test]
    fn a_label_without_a_speed_gives_none() {
        for label in [
            "",
            "ATM",
            "Dark fibre 2007",
            "80 km",
            "Ring 2",
            "x",
            "1..2,,G",
        ] {
            assert_eq!(of_label(label), None, "{label}");
        }
    }
}
