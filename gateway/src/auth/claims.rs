//! Reads a token's claims in the shapes that Keycloak, Entra, Okta and Auth0 give them.

use serde::Deserialize;
use serde_json::Value;

/// A token's payload.
#[derive(Debug, Deserialize)]
pub(super) struct Claims(Value);

impl Claims {
    /// The claim at a dotted path. A name that holds dots itself, as Auth0's do, is tried whole first.
    fn at(&self, path: &str) -> Option<&Value> {
        fn descend<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
            value.get(path).or_else(|| {
                let mut splits =
                    path.match_indices('.').filter_map(|(at, _)| path.get(..at).zip(path.get(at + 1..)));
                splits.find_map(|(first, rest)| descend(value.get(first)?, rest))
            })
        }
        descend(&self.0, path)
    }

    pub(super) fn text(&self, path: &str) -> Option<&str> {
        self.at(path)?.as_str().filter(|text| !text.is_empty())
    }

    /// Some providers write a boolean as text.
    pub(super) fn is_false(&self, path: &str) -> bool {
        self.at(path).is_some_and(|value| *value == false || *value == "false")
    }

    /// The claim at `path` as a `T`.
    pub(super) fn parse<T: serde::de::DeserializeOwned>(&self, path: &str) -> Option<T> {
        T::deserialize(self.at(path)?).ok()
    }

    /// When the token ends, in seconds since 1970.
    pub(super) fn expiry(&self) -> Option<u64> {
        self.0.get("exp")?.as_f64().map(|seconds| seconds as u64)
    }

    /// Every string at these paths, each of which may hold one or a list.
    pub(super) fn values<'a>(&'a self, paths: &'a [impl AsRef<str>]) -> impl Iterator<Item = &'a str> {
        let claims = paths.iter().filter_map(|path| self.at(path.as_ref()));
        claims
            .flat_map(|claim| claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice))
            .filter_map(Value::as_str)
    }

    /// The scopes at these paths. A single string is a list with spaces. An item of a list is never split,
    /// or a role called "not agent:admin" would grant that scope.
    pub(super) fn scopes<'a>(&'a self, paths: &'a [impl AsRef<str>]) -> Vec<&'a str> {
        let at = |path: &'a _| match self.text(AsRef::<str>::as_ref(path)) {
            Some(words) => words.split_whitespace().collect::<Vec<_>>(),
            None => self.values(std::slice::from_ref(path)).collect(),
        };
        paths.iter().flat_map(at).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_reaches_nested_claims_and_names_with_dots() {
        let claims = Claims(json!({
            "https://example.com/roles": ["a"],
            "resource_access": { "my.app": { "roles": ["b", 7] } },
            "team": "c d",
        }));
        let paths = ["https://example.com/roles", "resource_access.my.app.roles", "team", "team.missing"];
        assert_eq!(Vec::from_iter(claims.values(&paths)), ["a", "b", "c d"]);
    }

    #[test]
    fn only_a_string_of_scopes_is_split() {
        let claims = Claims(json!({ "scope": "a b", "roles": ["not c"] }));
        assert_eq!(claims.scopes(&["scope", "roles"]), ["a", "b", "not c"]);
    }
}
