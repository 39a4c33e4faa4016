//! Redis's patterns: `*`, `?`, `[a-z]`, `[^a]`, and `\` to escape. No pattern is malformed.

/// Whether `pattern` matches all of `text`, in at most the product of their lengths in steps.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // Only the last star ever needs to take more, since it can take whatever an earlier one could.
    let mut last_star = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            pattern = rest;
            last_star = Some((pattern, text));
            continue;
        }
        let [byte, text_rest @ ..] = text else { return pattern.is_empty() };
        (pattern, text) = match (match_byte(pattern, *byte), &mut last_star) {
            (Some(pattern_rest), _) => (pattern_rest, text_rest),
            (None, Some((after_star, untaken))) => {
                untaken.split_off_first();
                (*after_star, *untaken)
            }
            (None, None) => return false,
        };
    }
}

/// The rest of `pattern`, if its first element matches `byte`.
fn match_byte(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matched.then_some(rest)
}

/// Whether `byte` is in the class that `pattern` begins with, and what follows that class.
fn search_class(mut pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (from, to, rest) = match pattern {
            [] => return (found, pattern),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (*from..=*to).contains(&byte);
        pattern = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn patterns_mean_what_they_do_in_redis() {
        for pattern in
            ["*", "x*d", "*d", "x??d", "x[a-c]dd", "x[^b]dd", "xad[e-a]", "xad[d", r"xad\d"]
        {
            assert!(matches(pattern.as_bytes(), b"xadd"), "{pattern}");
        }
        for pattern in ["", "xad", "xadd?", "*a", "x[^a]dd", "x[]add", r"xad\*"] {
            assert!(!matches(pattern.as_bytes(), b"xadd"), "{pattern}");
        }
    }

    #[test]
    fn many_stars_do_not_take_exponential_time() {
        assert!(!matches(format!("{}b", "a*".repeat(200)).as_bytes(), &[b'a'; 1000]));
    }
}
