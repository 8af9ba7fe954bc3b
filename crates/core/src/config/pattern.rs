//! Regular expressions as Go's RE2 reads them.

use std::ops::Deref;

use regex::Regex;

use super::{ConfigError, Item, REDACTED, Setting};

/// A regular expression in Go's syntax, where `\d`, `\w`, `\s` and `\b` are ASCII-only.
#[derive(Clone)]
pub struct Pattern(Regex);

impl Pattern {
    /// Compiles a pattern. The error does not quote it, as people list secrets among their patterns.
    pub fn new(pattern: &str) -> Result<Pattern, String> {
        Regex::new(&translate(pattern)).map(Pattern).map_err(|error| {
            let text = error.to_string();
            format!("invalid regular expression: {}", text.rsplit("error: ").next().unwrap_or_default())
        })
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}

impl std::fmt::Debug for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Pattern")
    }
}

impl Setting for Pattern {
    fn parse(item: &mut Item<'_>) -> Result<Pattern, ConfigError> {
        let pattern = Pattern::new(&String::parse(item)?).map_err(|problem| item.error(problem))?;
        if item.node.expanded {
            item.show(REDACTED);
        }
        Ok(pattern)
    }
}

fn translate(mut rest: &str) -> String {
    let mut out = String::with_capacity(rest.len() + 16);
    // Where the open class's first member starts in `out`.
    let mut class: Option<usize> = None;
    while let Some(c) = take(&mut rest) {
        match (c, class) {
            ('\\', _) => escape(&mut rest, class.is_some(), &mut out),
            ('[', None) => {
                out.push('[');
                if let Some(after) = rest.strip_prefix('^') {
                    out.push('^');
                    rest = after;
                }
                class = Some(out.len());
            }
            ('[', Some(_)) if rest.starts_with(':') && copy_through(&mut rest, ":]", 10, "[", &mut out) => {}
            (']', Some(first)) if out.len() > first => {
                out.push(']');
                class = None;
            }
            // Rust reads these as nested classes and set operations.
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', c]),
            ('-', Some(_)) if out.ends_with(['-', ']']) && !out.ends_with("\\-") && !out.ends_with("\\]") => {
                out.push_str("\\-");
            }
            ('{', None) if !is_repetition(rest) => out.push_str("\\{"),
            _ => out.push(c),
        }
    }
    out
}

fn take(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

/// Copies `before` and then the text up to and with `end`, if that comes within `reach` bytes.
fn copy_through(rest: &mut &str, end: &str, reach: usize, before: &str, out: &mut String) -> bool {
    let Some(at) = crate::text::clip(rest, reach).find(end) else { return false };
    let (copied, after) = rest.split_at(at + end.len());
    out.extend([before, copied]);
    *rest = after;
    true
}

fn is_repetition(after_brace: &str) -> bool {
    let counts = after_brace.trim_start_matches(|c: char| c.is_ascii_digit());
    let end = counts.strip_prefix(',').unwrap_or(counts).trim_start_matches(|c: char| c.is_ascii_digit());
    counts.len() < after_brace.len() && end.starts_with('}')
}

fn escape(rest: &mut &str, in_class: bool, out: &mut String) {
    match take(rest) {
        Some('d') => out.push_str("[0-9]"),
        Some('D') => out.push_str("[^0-9]"),
        Some('w') => out.push_str("[0-9A-Za-z_]"),
        Some('W') => out.push_str("[^0-9A-Za-z_]"),
        Some('s') => out.push_str(r"[\t\n\f\r ]"),
        Some('S') => out.push_str(r"[^\t\n\f\r ]"),
        Some(c @ ('b' | 'B')) if !in_class => out.push_str(&format!("(?-u:\\{c})")),
        Some('Q') => {
            let (literal, after) = rest.split_once("\\E").unwrap_or((rest, ""));
            out.push_str(&regex::escape(literal));
            *rest = after;
        }
        // Rust reads `\<` and `\>` as word boundaries.
        Some(c @ ('<' | '>')) => out.push(c),
        // A lone digit other than 0 would be a back-reference, which neither language has.
        Some(first @ '0'..='7') if first == '0' || rest.starts_with(|c: char| c.is_digit(8)) => {
            let more = rest.bytes().take(2).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
            let digits = std::iter::once(first).chain(rest[..more].chars());
            let code = digits.fold(0, |code, digit| code * 8 + (digit as u32 - '0' as u32));
            out.push_str(&format!("\\x{{{code:x}}}"));
            *rest = &rest[more..];
        }
        Some(c @ ('p' | 'P')) if rest.starts_with("{^") => {
            *rest = &rest[2..];
            let opposite = if c == 'p' { "\\P{" } else { "\\p{" };
            if !copy_through(rest, "}", 40, opposite, out) {
                out.push_str(opposite);
            }
        }
        Some(c @ ('p' | 'P' | 'x'))
            if rest.starts_with('{') && copy_through(rest, "}", 40, &format!("\\{c}"), out) => {}
        other => out.extend(std::iter::once('\\').chain(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_what_they_match_in_go() {
        for (pattern, matched, unmatched) in [
            (r"^\d+$", "12", "١٢"),
            (r"^[\w-.]+$", "a-b.c", "é"),
            (r"^{[a-f]{2}}$", "{ab}", "ab"),
            (r"^\Qa.b\E$", "a.b", "axb"),
            (r"^[[\]]$", "[", "a"),
            (r"^[a&&b]$", "&", "c"),
            (r"^[[:alpha:]]\p{Greek}$", "aα", "1α"),
            (r"\<a\>", "<a>", "a"),
            (r"^[^]]$", "a", "]"),
            (r"^\033\[\0\1011$", "\x1b[\0A1", "033["),
            (r"^\p{^L}\P{^Greek}$", "1α", "aα"),
        ] {
            let regex = Pattern::new(pattern).unwrap();
            assert!(regex.is_match(matched) && !regex.is_match(unmatched), "{pattern}");
        }
    }

    #[test]
    fn a_bad_pattern_is_not_quoted() {
        assert_eq!(Pattern::new("hunter2(").unwrap_err(), "invalid regular expression: unclosed group");
    }
}
