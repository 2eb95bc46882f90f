//! Finds the addresses that a project's own files make its package manager fetch from.

use url::Url;

use super::{
    checkout::{Manager, Project, python_requirements},
    operator::{OperatorPart, address},
};

/// `usual_npm` is npm's built-in registry, which npm replaces in a lock file by the one that it is given.
pub(super) fn collect(project: &Project, usual_npm: Option<&Url>, part: &mut OperatorPart) {
    let family = project.manager.family();
    let lock = project.lock.map(|lock| project.read(lock)).unwrap_or_default();
    let (text, keys): (String, &[&str]) = match project.manager {
        Manager::Npm => (lock.replace("\":\"", "\": \""), &["\"resolved\": "]),
        Manager::Pnpm => (lock, &["tarball: ", "repo: "]),
        Manager::YarnClassic => (lock, &["resolved "]),
        Manager::YarnBerry => (lock + &project.read(".yarnrc.yml"), &["npmRegistryServer: ", "@http"]),
        Manager::Uv | Manager::Poetry => (lock, &["registry = ", "url = ", "git = "]),
        Manager::Pip => {
            (python_requirements(project).iter().map(|file| project.read(file) + "\n").collect(), &["http"])
        }
        Manager::Cargo => (lock, &["source = "]),
        Manager::Maven => {
            (elements(&project.read("pom.xml"), &["repositories", "pluginRepositories"]), &["<url>"])
        }
        Manager::Go => return,
    };
    for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let line = line.split(" #").next().unwrap_or_default();
        for (at, key) in keys.iter().flat_map(|key| line.match_indices(key)) {
            let (before, rest) = line.split_at(at + key.trim_end_matches("http").len());
            let word =
                rest.split(['"', '\'', ' ', '<', ',', '}']).find(|word| !word.is_empty()).unwrap_or_default();
            let Some(url) = address(word.trim_start_matches("git+")) else { continue };
            let is_git =
                word.starts_with("git+") || before.ends_with("git+") || ["git = ", "repo: "].contains(&key);
            let is_replaced = project.manager == Manager::Npm
                && usual_npm.is_some_and(|usual| usual.origin() == url.origin());
            if is_git || url.path().contains(".git/") || url.path().contains(".git@") {
                part.add_host(&url);
            } else if !is_replaced {
                add(family, &url, part);
            }
        }
    }
}

/// Adds the registry that this address is of, or in.
pub(super) fn add(family: &'static str, url: &Url, part: &mut OperatorPart) {
    let segments = Vec::from_iter(url.path().split('/').filter(|segment| !segment.is_empty()));
    let name = segments.last().copied().unwrap_or_default();
    let is_file =
        [".tgz", ".gz", ".whl", ".zip", ".bz2", ".crate"].iter().any(|ending| name.ends_with(ending));
    let kept = match segments.iter().position(|segment| *segment == "-") {
        _ if part.covers(url) => segments.len(),
        // npm's files are at `[@SCOPE/]NAME/-/FILE`.
        Some(dash) if is_file => {
            let is_scoped =
                dash.checked_sub(2).and_then(|at| segments.get(at)).is_some_and(|it| it.starts_with('@'));
            dash.saturating_sub(1 + usize::from(is_scoped))
        }
        // Python's lie in folders named after their hash or their package.
        _ if is_file => {
            segments.iter().position(|it| ["packages", "files", "+f"].contains(it)).map_or(0, |at| at + 1)
        }
        _ => segments.len(),
    };
    let mut base = url.clone();
    base.set_path(&segments.iter().take(kept).map(|segment| format!("{segment}/")).collect::<String>());
    part.add(family, &base);
}

/// The insides of these XML elements.
fn elements(xml: &str, names: &[&str]) -> String {
    let mut inside = String::new();
    for name in names {
        for rest in xml.split(&format!("<{name}>")).skip(1) {
            inside.extend(rest.split(&format!("</{name}>")).next());
        }
    }
    inside
}
