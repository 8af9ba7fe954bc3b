//! The differences that `docs/go-collector.md` lists.

use std::{collections::BTreeSet, fs, sync::LazyLock};

use pipespan_interop::in_repository;

use crate::cases;

pub(crate) fn section(heading: &str) -> String {
    let page = fs::read_to_string(in_repository("docs/go-collector.md")).unwrap();
    let found = page.split("\n## ").find(|section| section.starts_with(&format!("{heading}\n")));
    found.unwrap_or_else(|| panic!("the page has no section `{heading}`")).into()
}

/// The ids in the first column of the section "Differences".
pub(crate) static TESTED: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let rows = section("Differences");
    rows.lines().filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0.into())).collect()
});

#[test]
#[ignore = "needs .ci/full"]
fn every_listed_difference_has_a_case_that_shows_it() {
    let files = [cases::folder(), cases::folder().join("cases")].map(|folder| fs::read_dir(folder).unwrap());
    let texts = files.into_iter().flatten().filter_map(|file| fs::read_to_string(file.unwrap().path()).ok());
    let mut unshown = TESTED.clone();
    for text in texts {
        for ending in text.lines().filter_map(|line| line.split_once("differs ")) {
            for entry in ending.1.split(", ") {
                unshown.remove(entry.split([' ', '"']).next().unwrap());
            }
        }
    }
    assert!(!TESTED.is_empty() && unshown.is_empty(), "{unshown:?}");
}
