//! Tells a script for Python 2, whose errors under Python 3 do not say that. Pure.

/// Python 3 has none of these.
const GONE_FUNCTIONS: [&str; 4] = ["xrange(", "raw_input(", ".iteritems(", ".has_key("];

/// The number of the first line that only Python 2 can run.
pub fn first_line_in(script: &str) -> Option<usize> {
    let position = script.lines().position(is_python2)?;
    Some(position + 1)
}

fn is_python2(line: &str) -> bool {
    let code = line.split('#').next().unwrap_or_default().trim();
    if let Some(printed) = code.strip_prefix("print ") {
        return !printed.trim_start().starts_with('(');
    }
    if let Some(caught) = code.strip_prefix("except ") {
        let after_tuple = caught.rsplit(')').next().unwrap_or_default();
        return after_tuple.contains(',') && after_tuple.ends_with(':');
    }
    GONE_FUNCTIONS.iter().any(|name| code.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_python_3_lacks_is_found() {
        for line in ["print 'a'", "except (A, B), why:", "for i in xrange(3):"] {
            assert_eq!(first_line_in(&format!("import os\r\n  {line}")), Some(2));
        }
        for line in [
            "print ('a')",
            "except (A, B):",
            "# print 'a'",
            "printer = 1",
        ] {
            assert_eq!(first_line_in(line), None);
        }
    }
}
