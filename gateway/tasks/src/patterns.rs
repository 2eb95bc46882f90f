//! Matches names to the patterns of the config.

/// Matches in any letter case, with `*` for any run of characters.
pub fn matches(pattern: &str, name: &str) -> bool {
    wildmatch::WildMatch::new_case_insensitive(pattern.trim_end_matches('/')).matches(name)
}

/// Like [`matches()`], for a repository. A pattern that names no forge means the default one, but `*` alone means all.
pub fn matches_repo(pattern: &str, repo: &str) -> bool {
    if pattern == "*" || repo.starts_with('/') {
        return matches(pattern, repo);
    }
    let [(forges, paths), (forge, path)] =
        [pattern, repo].map(|name| name.split_once(':').unwrap_or(("", name)));
    matches(forges, forge) && matches(paths, path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_reaches_only_the_forges_that_it_names() {
        for (pattern, expected) in [
            ("*", [true, true, true]),
            ("*/*", [true, false, false]),
            ("*widgets", [true, false, false]),
            ("Hub:acme/*", [false, true, false]),
            ("lab:acme/*", [false, false, true]),
            ("*:acme/widgets", [true, true, false]),
        ] {
            let repos = ["acme/widgets", "hub:acme/widgets", "lab:acme/team/widgets"];
            assert_eq!(repos.map(|repo| matches_repo(pattern, repo)), expected, "{pattern}");
        }
    }
}
