//! The shape of the source and the manual: every file has a header, and modules import downwards only.

mod circles;
mod modules;
mod pages;

use std::{fs, path::Path};

use modules::Sources;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const LAYERED: [&str; 3] = ["gateway/src", "gateway/dispatch/src", "gateway/tasks/src"];

/// The Rust files below a folder of the workspace, without what is built or installed there.
fn read(folder: &str) -> Sources {
    let root = Path::new(WORKSPACE).join(folder);
    let (mut sources, mut folders) = (Sources::new(), vec![root.clone()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if name.starts_with('.') || matches!(name.as_str(), "target" | "node_modules") {
                continue;
            }
            if entry.file_type().unwrap().is_dir() {
                folders.push(path);
            } else if name.ends_with(".rs") {
                let name = path.strip_prefix(&root).unwrap().display().to_string();
                sources.insert(name, fs::read_to_string(path).unwrap());
            }
        }
    }
    sources
}

fn without_header(sources: &Sources) -> Vec<&str> {
    let has_header = |text: &str| {
        text.lines().next().and_then(|line| line.strip_prefix("//!")).is_some_and(|it| !it.trim().is_empty())
    };
    sources.iter().filter(|(_, text)| !has_header(text)).map(|(file, _)| file.as_str()).collect()
}

fn sources(files: &[(&str, &str)]) -> Sources {
    files.iter().map(|&(file, text)| (file.into(), text.into())).collect()
}

/// The circles of a crate in which `b.rs` uses `a.rs`, and `a.rs` has this code.
fn circles_with(code: &str) -> Vec<String> {
    circles::find(&sources(&[
        ("lib.rs", "mod a; mod b; mod all { pub use crate::b::*; } pub use b::B as Renamed;"),
        ("a.rs", &format!("pub struct A; {code}")),
        ("b.rs", "pub struct B(crate::a::A); pub fn make() {}"),
    ]))
}

#[test]
fn every_file_starts_with_a_header() {
    let sources = read(".");
    assert!(sources.contains_key("tests/tidy/mod.rs"));
    let missing = without_header(&sources);
    assert!(missing.is_empty(), "say in a `//!` line what each of these is for:\n{}", missing.join("\n"));
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let found = LAYERED.iter().flat_map(|src| {
        circles::find(&read(src)).into_iter().map(move |circle| format!("{src}: {circle}\n"))
    });
    let found = String::from_iter(found);
    assert!(found.is_empty(), "move what both sides need to a module below them:\n{found}");
}

#[test]
fn a_missing_or_empty_header_is_found() {
    let files = sources(&[("a.rs", "//! Counts.\n"), ("b.rs", "/// Counts.\nfn b() {}"), ("c.rs", "//!\n")]);
    assert_eq!(without_header(&files), ["b.rs", "c.rs"]);
}

#[test]
fn a_circle_is_named_with_what_closes_it() {
    assert_eq!(circles_with("use crate::b::B;"), ["a.rs -(B)-> b.rs -(A)-> a.rs", "a -(B)-> b -(A)-> a"]);
}

#[test]
fn every_way_to_name_an_item_closes_a_circle() {
    for code in [
        "use crate::{b::{self, B as Other}};",
        "use crate::b::{self as other}; fn f() { other::make() }",
        "use super::b::*; fn f() { make() }",
        "use crate::Renamed;",
        "use crate::all::make;",
        "pub use crate::b::B; fn f(_: Vec<self::B>) {}",
        "fn f() { use crate::b::make; }",
        "fn f() { println!(\"{:?}\", [super::b::make()]) }",
        "mod inner { fn f() { super::super::b::make() } }",
        "impl crate::b::B {}",
    ] {
        assert_eq!(circles_with(code).len(), 2, "{code}");
    }
}

#[test]
fn reexports_comments_and_test_code_close_no_circle() {
    for code in [
        "pub(crate) use crate::b::B;",
        "/// See [`crate::b::B`].\nconst TEXT: &str = \"crate::b::B\";",
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "#[cfg(test)] mod tests;",
        "impl A { #[cfg(test)] fn f() { crate::b::make() } }",
        "use crate::b::*; fn f(make: A) { make.make(); dbg!(make.make()); }",
    ] {
        assert_eq!(circles_with(code), [""; 0], "{code}");
    }
}

#[test]
fn a_parent_may_use_its_child_or_be_used_by_it_but_not_both() {
    let with = |code: &str| {
        let parent = format!("mod child; pub use child::run; struct Shared; {code}");
        circles::find(&sources(&[("lib.rs", &parent), ("child.rs", "pub fn run(_: super::Shared) {}")]))
    };
    assert_eq!(with(""), [""; 0]);
    assert_eq!(with("fn f() { run(Shared) }"), ["child.rs -(Shared)-> lib.rs -(run)-> child.rs"]);
}

#[test]
fn modules_can_form_a_circle_although_their_files_do_not() {
    let files = sources(&[
        ("main.rs", "mod a; mod b; mod c;"),
        ("a/mod.rs", "mod low; use crate::b::B;"),
        ("a/low.rs", "pub struct Low;"),
        ("b.rs", "pub struct B(crate::c::C);"),
        ("c.rs", "pub struct C(crate::a::low::Low);"),
    ]);
    assert_eq!(circles::find(&files), ["a -(B)-> b -(C)-> c -(Low)-> a"]);
}
