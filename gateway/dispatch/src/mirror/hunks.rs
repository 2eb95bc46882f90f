//! Which lines of the new files a pull request's diff shows.

use std::{collections::HashMap, ops::Range};

pub(super) struct Hunks {
    by_path: HashMap<String, Vec<Range<usize>>>,
    /// Whether every file in the diff was read.
    is_whole: bool,
}

impl Hunks {
    pub(super) fn parse(diff: &str, mut is_whole: bool) -> Self {
        let (mut by_path, mut path, mut is_header) = (HashMap::<_, Vec<_>>::new(), None, false);
        for line in diff.lines() {
            if line.starts_with("diff --git ") {
                (path, is_header) = (None, true);
            } else if let Some(name) = line.strip_prefix("+++ ").filter(|_| is_header) {
                // Git ends a name that has a space with a tab, and quotes one with stranger characters.
                path = name.trim_end_matches('\t').strip_prefix("b/");
                is_whole &= !name.starts_with('"');
            } else if let Some(ranges) = line.strip_prefix("@@ ") {
                is_header = false;
                if let Some((path, range)) = path.zip(new_lines(ranges)) {
                    by_path.entry(path.to_owned()).or_default().push(range);
                }
            }
        }
        Self { by_path, is_whole }
    }

    /// A file of which nothing could be read is taken to be shown.
    pub(super) fn show(&self, path: &str, line: usize) -> bool {
        self.by_path.get(path).map_or(!self.is_whole, |hunks| hunks.iter().any(|hunk| hunk.contains(&line)))
    }
}

/// Reads `-1,2 +1,3 @@`.
fn new_lines(ranges: &str) -> Option<Range<usize>> {
    let new = ranges.split(' ').nth(1)?.strip_prefix('+')?;
    let (start, count) = new.split_once(',').unwrap_or((new, "1"));
    let start: usize = start.parse().ok()?;
    Some(start..start.saturating_add(count.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_headers_say_which_lines_are_shown(
            added in "(\\+(\\+\\+ b/other|@@ -1 \\+1,99 @@|diff --git a b|é)\n){1,9}",
            start in 1_usize..20,
            line in 0_usize..40,
        ) {
            let count = added.lines().count();
            let diff = format!(
                "diff --git a/a é b/a é\n--- a/a é\t\n+++ b/a é\t\n@@ -1,0 +{start},{count} @@ f\n{added}@@ -30 +35 @@\n-a\n+b\n"
            );
            let hunks = Hunks::parse(&diff, true);
            prop_assert_eq!(hunks.show("a é", line), (start..start + count).contains(&line) || line == 35);
            prop_assert!(!hunks.show("other", line) && Hunks::parse(&diff, false).show("other", line));
        }
    }
}
