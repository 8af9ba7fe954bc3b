//! Reading the files in `cases/`, and judging what the two programs made of a case.
//!
//! A line that starts with `>` is a template. Each line below it is a case, and takes the place of the
//! template's `%`. Below several templates it is a case for each. `#` starts a comment line.
//!
//! A case, or a template for all of its cases, may end with `=>` and what is expected:
//!
//! | ending | means |
//! |---|---|
//! | none | both accept it, and it has an effect |
//! | `unchanged`, `dropped` | both pass on all of the input as it is, or none of it |
//! | `refused`, `invalid` | both refuse the request, or the configuration |
//! | `differs ID` | they differ, as the entry `ID` of the page says |
//! | `differs ID for a b, ID for c` | they differ for exactly these named values of the input |

use std::{collections::BTreeSet, fmt::Display, fs, path::PathBuf};

use pipespan_interop::in_repository;

use crate::page;

#[derive(Clone)]
pub(crate) struct Case {
    /// Its file and line.
    pub(crate) place: String,
    pub(crate) text: String,
    pub(crate) expected: String,
}

/// `PIPESPAN_SEED` gives other data, on which a case may have no effect but must still not differ.
pub(crate) fn other_seed() -> Option<u64> {
    std::env::var("PIPESPAN_SEED").ok().map(|seed| seed.parse().unwrap())
}

pub(crate) fn folder() -> PathBuf {
    in_repository("crates/interop/tests/differential")
}

pub(crate) fn read(file: &str) -> Vec<Case> {
    let (mut cases, mut templates, mut follows_template) = (Vec::new(), Vec::new(), false);
    let text = fs::read_to_string(folder().join(format!("cases/{file}.txt"))).unwrap();
    for (index, line) in text.lines().enumerate().filter(|it| !it.1.is_empty() && !it.1.starts_with('#')) {
        let (line, expected) = line.split_once(" => ").unwrap_or((line, ""));
        if let Some(template) = line.strip_prefix("> ") {
            templates.retain(|_| follows_template);
            templates.push((template, expected));
        } else {
            cases.extend(templates.iter().map(|(template, usual)| Case {
                place: format!("{file}.txt:{}", index + 1),
                text: template.replace('%', line),
                expected: if expected.is_empty() { usual } else { expected }.into(),
            }));
        }
        follows_template = line.starts_with("> ");
    }
    assert!(!cases.is_empty(), "{file} has no cases");
    cases
}

/// How the programs' results differ: for each difference, the name of the value if it has one, and a report.
pub(crate) type Differences = Vec<(String, String)>;

pub(crate) fn unless_equal<T: PartialEq + std::fmt::Debug>(go: &T, ours: &T) -> Differences {
    Vec::from_iter((go != ours).then(|| (String::new(), format!("  Go:       {go:?}\n  pipespan: {ours:?}"))))
}

/// Collects the faults of many cases, so that one run shows them all.
#[derive(Default)]
pub(crate) struct Report {
    cases: usize,
    faults: Vec<String>,
}

impl Report {
    pub(crate) fn fault(&mut self, case: &Case, fault: impl Display) {
        self.faults.push(format!("{}: {}\n{fault}", case.place, case.text));
    }

    /// `effect` is what Go did, in the words of a case's ending.
    pub(crate) fn judge(&mut self, case: &Case, effect: &str, differences: Differences) {
        self.cases += 1;
        let mut excused = BTreeSet::new();
        if let Some(entries) = case.expected.strip_prefix("differs ") {
            for entry in entries.split(", ") {
                let (id, names) = entry.split_once(" for ").unwrap_or((entry, ""));
                if !page::TESTED.contains(id) {
                    self.fault(case, format_args!("  `{id}` is not a tested difference on the page"));
                }
                excused.extend(names.split(' '));
            }
        } else if effect != case.expected && differences.is_empty() && other_seed().is_none() {
            self.fault(case, format_args!("  both gave `{effect}`, not `{}`", case.expected));
        }
        let found: BTreeSet<&str> = differences.iter().map(|(name, _)| &name[..]).collect();
        if excused.contains("") && !found.is_empty() {
            return;
        }
        if !excused.is_subset(&found) {
            self.fault(case, format_args!("  no longer differs {:?}: `{effect}`", &excused - &found));
        }
        let shown = differences.iter().filter(|(name, _)| !excused.contains(&name[..])).take(3);
        let shown: Vec<&str> = shown.map(|(_, report)| &report[..]).collect();
        if !shown.is_empty() {
            let names = Vec::from_iter(&found - &excused).join(" ");
            self.fault(case, format_args!("  differs for {names}\n{}", shown.join("\n")));
        }
    }

    #[track_caller]
    #[allow(clippy::print_stdout, reason = "`--nocapture` shows how much was compared")]
    pub(crate) fn finish(self) {
        println!("{}: {} cases", std::thread::current().name().unwrap_or_default(), self.cases);
        assert!(self.faults.is_empty(), "{} faults:\n{}", self.faults.len(), self.faults.join("\n"));
    }
}
