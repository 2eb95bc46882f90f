//! The Containerfile and the Compose example. No engine runs them here: `container/` has what stands in for one.

use std::{fs, path::Path};

use regex::Regex;

use super::{SYSTEM_PATH, bash};
use crate::support::*;

#[tokio::test]
async fn the_image_answers_a_mention_as_the_manual_says() {
    for tool in ["image-packages", "docker-compose"] {
        tools::installed(tool);
    }
    let mut command = tools::command(tools::installed("bin/python3"));
    command.arg(tools::project("tests/install/container/first_mention.py"));
    command.arg(env!("CARGO_BIN_EXE_hopgate")).arg(tools::scratch("container"));
    command.env("PATH", SYSTEM_PATH).env("PYTHONPATH", tools::project("scripts"));
    command.envs(std::env::vars().filter(|(name, _)| name == "HOPGATE_TEST_PATIENCE"));
    // Not `Output::of`: each of its many waits has its own deadline.
    let output = command.output().await.unwrap();
    let printed = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&printed));
}

#[tokio::test]
async fn the_build_stage_gets_its_sources_and_a_recent_enough_rust() {
    let read = |path: &str| fs::read_to_string(tools::project(path)).unwrap();
    let (ignore, manifest) = (read(".dockerignore"), read("Cargo.toml").parse::<toml::Table>().unwrap());
    let rust = manifest["workspace"]["package"]["rust-version"].as_str().unwrap();
    assert!(read("Containerfile").contains(&format!("FROM rust:{rust}-")));

    let members = manifest["workspace"]["members"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let mut needed: Vec<_> =
        members.clone().chain(["Cargo.toml", "Cargo.lock"]).map(tools::project).collect();
    let mut find = bash(r#"find "$@" -name '*.rs'"#);
    let sources = Output::of(find.arg("find").args(members.map(tools::project)), "").await.ok();
    let included = Regex::new(r#"include_(?:str|bytes)!\(\s*"([^"]+)""#).unwrap();
    for source in sources.lines().map(Path::new) {
        let text = fs::read_to_string(source).unwrap();
        needed.extend(included.captures_iter(&text).map(|found| source.with_file_name(&found[1])));
    }

    assert!(ignore.lines().any(|line| line == "*"));
    let is_sent = |path: &Path| {
        let mut sent = ignore.lines().filter_map(|line| line.strip_prefix('!')).map(tools::project);
        sent.any(|it| path.canonicalize().unwrap().starts_with(it.canonicalize().unwrap()))
    };
    needed.retain(|path| !is_sent(path));
    assert!(needed.is_empty(), "add these to .dockerignore: {needed:?}");
    assert!(!is_sent(&tools::project("examples/compose")), "its secrets would reach the engine");
}
