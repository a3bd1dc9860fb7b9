//! Snapshots of the wording of messages, in `tests/snapshots`: a file for each suite, and in it each test's
//! messages in order. After a change of wording, run the tests with `SNAPSHOTS=overwrite`, and read the diff.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};
use std::{env, fs, thread};

use regex::Regex;

/// What differs from run to run: the checkout, temporary folders, ports, and long hex numbers.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let folder = regex::escape(env::temp_dir().to_str().unwrap().trim_end_matches('/'));
    let checkout = regex::escape(super::path("").to_str().unwrap().trim_end_matches('/'));
    Regex::new(&format!(r#"{checkout}|{folder}/[^/"]*|127\.0\.0\.1:[0-9]+|[0-9a-f]{{12,}}"#)).unwrap()
});

/// Compares `text` with the next snapshot of the test that is running.
#[track_caller]
pub fn assert_wording(text: impl std::fmt::Display) {
    static FILES: Mutex<()> = Mutex::new(());
    thread_local!(static SEEN: Cell<usize> = const { Cell::new(0) });

    let found = VARYING.replace_all(&text.to_string(), "…").replace('\n', "⏎");
    let (thread, index) = (thread::current(), SEEN.replace(SEEN.get() + 1));
    let (suite, test) = thread.name().unwrap().rsplit_once("::").unwrap_or(("main", thread.name().unwrap()));
    let path = super::path("tests/snapshots").join(format!(
        "{}.{}.txt",
        env::current_exe().unwrap().file_name().unwrap().to_str().unwrap().split('-').next().unwrap(),
        suite.replace("::", ".")
    ));

    let guard = FILES.lock().unwrap();
    let file = fs::read_to_string(&path).unwrap_or_default();
    let sections = file.split_terminator("\n\n").filter_map(|section| section.split_once('\n'));
    let mut tests: BTreeMap<_, Vec<_>> =
        sections.map(|(test, lines)| (test, lines.split('\n').collect())).collect();
    let (lines, found) = (tests.entry(test).or_default(), format!("  {found}"));
    if env::var("SNAPSHOTS").is_ok_and(|mode| mode == "overwrite") {
        lines.truncate(index);
        lines.push(&found);
        let file: String =
            tests.iter().map(|(test, lines)| format!("{test}\n{}\n\n", lines.join("\n"))).collect();
        return fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, file)).unwrap();
    }
    drop(guard);
    assert_eq!(Some(&&*found), lines.get(index), "the wording is not as in {}", path.display());
}
