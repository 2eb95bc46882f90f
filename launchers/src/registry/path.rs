//! Which paths lie below a registry's address.
//!
//! Invariant: a path that any server might read as climbing is below nothing. Servers differ on how often they
//! decode, on backslashes and on `;`, so every such path is refused.

use percent_encoding::percent_decode_str;

/// Decodings that a path may take to stop changing. A valid one needs two, for a name with a `%`.
const MAX_DECODINGS: usize = 3;
const PACKAGE_ENDINGS: [&str; 9] =
    [".whl", ".whl.metadata", ".tar.gz", ".tar.bz2", ".tgz", ".zip", ".crate", ".jar", "/download"];

/// Where registries of images, npm and Conan give a new token in answer to a GET.
const SIGN_IN_ENDINGS: [&str; 7] = [
    "/v2/token",
    "/v2/auth",
    "/jwt/auth",
    "/oauth2/token",
    "/service/token",
    "/users/authenticate",
    "/-/npm/v1/tokens",
];

/// Whether the path means the same folder to every server.
pub(crate) fn is_plain(path: &str) -> bool {
    let mut path = path.to_owned();
    for _ in 0..=MAX_DECODINGS {
        let Ok(decoded) = percent_decode_str(&path).decode_utf8() else { return false };
        if decoded == path {
            let is_dots = |segment: &str| {
                let name = segment.split([';', '?', '#']).next().unwrap_or_default();
                name.contains('.') && name.chars().all(|letter| matches!(letter, '.' | ' '))
            };
            return path.starts_with('/')
                && !path.contains(|letter: char| letter.is_control() || letter == '\\')
                && !path.split('/').any(is_dots);
        }
        path = decoded.into_owned();
    }
    false
}

/// What follows `base` in a [plain](is_plain) path, if it lies below it.
pub(crate) fn below<'a>(base: &str, path: &'a str) -> Option<&'a str> {
    let mut rest = path.strip_prefix('/')?;
    for wanted in base.split_terminator('/').skip(1) {
        let (segment, after) = rest.split_once('/').unwrap_or((rest, ""));
        if !percent_decode_str(segment).eq(percent_decode_str(wanted)) {
            return None;
        }
        rest = after;
    }
    Some(rest)
}

/// Whether the path names a package's own file, which registries often keep beside their index.
pub(crate) fn is_package(path: &str) -> bool {
    !path.contains(';') && PACKAGE_ENDINGS.iter().any(|ending| path.ends_with(ending))
}

/// Whether the request asks to trade a credential for another, which the scrubber would not know.
pub(crate) fn is_sign_in(path: &str, query: Option<&str>) -> bool {
    let path = percent_decode_str(path).decode_utf8_lossy().to_lowercase();
    let names =
        path.split('/').filter_map(|segment| segment.split(';').next()).filter(|name| !name.is_empty());
    let path = String::from_iter(names.flat_map(|name| ["/", name]));
    // With no query, `token` is a package's name.
    SIGN_IN_ENDINGS.iter().any(|ending| path.ends_with(ending))
        || (path.ends_with("/token") && query.is_some())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_paths_of_real_packages_are_plain() {
        for path in [
            "/npm/@acme%2fwidgets",
            "/go/example.com/%21acme/x/@v/v1.0.0+incompatible.zip",
            "/files/a..b/torch-2.1%2Bcpu.whl",
            "/.well-known/x",
            "/100%25",
        ] {
            assert!(is_plain(path), "{path}");
        }
    }

    #[test]
    fn no_spelling_of_a_climb_is_plain() {
        for end in [
            "..",
            "%2e%2E/x",
            "..%2fx",
            "..;/x",
            "..%5cx",
            "%252e%252e/x",
            "%c0%ae%c0%ae/x",
            "..%00",
            "..%20/x",
            ".",
        ] {
            assert!(!is_plain(&format!("/npm/{end}")), "{end}");
        }
        assert!(!is_plain("*") && !is_plain("/%2525252541"));
    }

    #[test]
    fn a_sign_in_is_told_from_a_package() {
        for path in ["/v2/token", "//V2//%74oken;a/", "/conan/v1/users/authenticate"] {
            assert!(is_sign_in(path, None), "{path}");
        }
        assert!(is_sign_in("/token", Some("scope=repository:a:push")));
        assert!(!is_sign_in("/token", None) && !is_sign_in("/@jwt%2fauth", None));
    }

    #[test]
    fn a_base_matches_whole_segments() {
        assert_eq!(below("/npm/", "/npm/a/b"), Some("a/b"));
        assert_eq!(below("/npm/", "/npm"), Some(""));
        assert_eq!(below("/", "/a"), Some("a"));
        assert_eq!(below("/projects/a%2Fb/", "/projects/a%2fb/c"), Some("c"));
        for path in ["/npm-admin/a", "/npm%2fa", "/NPM/a", "//npm/a", "/"] {
            assert_eq!(below("/npm/", path), None, "{path}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_passes_stays_below_the_base_however_often_it_is_decoded(
            end in r"(\.|\.\.|/|a|;|\\|%2e|%2f|%5c|%25|2e|2f){0,8}",
        ) {
            let mut path = format!("/npm/{end}");
            if is_plain(&path) {
                for _ in 0..5 {
                    let url = url::Url::parse(&format!("http://example.com{path}")).unwrap();
                    prop_assert!(url.path().starts_with("/npm/"), "{url}");
                    path = percent_decode_str(&path).decode_utf8_lossy().into_owned();
                }
            }
        }
    }
}
