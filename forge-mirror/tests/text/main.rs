//! The parts of the crate that need no server. The client is tested against Gitea, through the gateway.
#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing)]

mod audience;
mod log;
mod mentions;
mod render;
mod slash;
mod summons;
mod webhook;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

/// The same cases on every run.
fn seeded() -> Config {
    Config { cases: 512, rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..Config::default() }
}

/// Text made of the pieces that Markdown gives a meaning to.
fn markdown() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        "@claude",
        "@codex",
        "@claudette",
        "/hopgate",
        " cancel",
        " go",
        " ",
        "    ",
        "\t",
        "\n",
        "\n\n",
        "\r\n",
        "```",
        "~~~",
        "`",
        "> ",
        "- ",
        "1. ",
        "<!--",
        "-->",
        "<pre>",
        "</pre>",
        "<details>",
        "<img src=//e.test/a>",
        "![a](//e.test/a)",
        "![",
        "]",
        "[a]: //e.test/a",
        "![a]",
        "!",
        "|",
        "|-|",
        "$",
        "\\",
        "*",
        ":",
        ",",
        "é",
        "𝄞",
        "fixes",
        " #1",
        "\u{feff}",
        "\0",
    ];
    prop::collection::vec(prop::sample::select(PIECES), 0..40).prop_map(|pieces| pieces.concat())
}
