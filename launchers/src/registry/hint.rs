//! Tells a refused package manager's user how to get dependencies.

/// Words of the hosts, paths and user agents that package registries go with.
const WORDS: [&str; 32] = [
    "artifactory",
    "artifacts",
    "cargo",
    "codeartifact",
    "conda",
    "crates",
    "golang",
    "goproxy",
    "gradle",
    "jfrog",
    "maven",
    "maven2",
    "mirror",
    "mirrors",
    "nexus",
    "npm",
    "npmjs",
    "nuget",
    "packages",
    "packagist",
    "pip",
    "pkg",
    "pkgs",
    "pnpm",
    "poetry",
    "pypi",
    "pythonhosted",
    "registry",
    "rubygems",
    "uv",
    "yarn",
    "yarnpkg",
];

const ADVICE: &str = ". It looks like a package registry, which the operator lists under `[registries]`. If the \
                      repository has no environment yet, `hopgate env init` writes one and prints those tables.";

/// What to add to the refusal of a request with these parts. Mostly nothing.
pub(crate) fn advice(parts: &[&str]) -> &'static str {
    let mut words = parts.iter().flat_map(|part| part.split(|letter: char| !letter.is_ascii_alphanumeric()));
    if words.any(|word| WORDS.iter().any(|known| word.eq_ignore_ascii_case(known))) { ADVICE } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_count() {
        for part in ["registry.example.com", "my-PyPI.example.com", "npm/11.0.0 node/v24", "/api/packages/a"]
        {
            assert!(advice(&[part]).contains("hopgate env init"), "{part}");
        }
        assert_eq!(advice(&["pipeline.example.com", "curl/8.1", "/louvre"]), "");
    }
}
