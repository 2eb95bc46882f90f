//! `hopgate memory import`: sends a file's lines to the gateway, which checks all before it stores any.

use std::{io::Read, path::Path, process::ExitCode};

use anyhow::Context;
use hopgate_dispatch::Imported;
use reqwest::RequestBuilder;
use serde_json::json;

use crate::{
    cli::connect::Target,
    config::ConfigError,
    terminal::{print, print_json},
};

const LARGEST_FILE: u64 = 512 << 20;
/// A request holds at most so many lines, and takes no more once it has so many bytes.
const BATCH_LINES: usize = 200;
const BATCH_SIZE: usize = 256 << 10;

pub(super) async fn run(
    target: &Target,
    file: &Path,
    request: impl Fn() -> RequestBuilder,
) -> anyhow::Result<ExitCode> {
    let text = read(file).map_err(|error| ConfigError(format!("cannot read {}: {error}", file.display())))?;
    let lines = Vec::from_iter(text.lines().map(|line| line.trim_start_matches('\u{feff}')));
    let mut total = Imported::default();
    for dry_run in [true, false] {
        let mut offset = 0;
        while offset < lines.len() {
            let mut size = 0;
            let fits = |line: &&&str| {
                let has_room = size < BATCH_SIZE;
                size += line.len();
                has_room
            };
            let batch = Vec::from_iter(lines.iter().skip(offset).take(BATCH_LINES).take_while(fits));
            let body = json!({ "lines": batch, "offset": offset, "dryRun": dry_run });
            let answer =
                target.connection.json(request().json(&body)).await.with_context(|| match offset {
                    1.. if !dry_run => {
                        format!("only the first {offset} lines are imported; a repeat adds the rest")
                    }
                    _ => "nothing is imported".into(),
                })?;
            let done: Imported = serde_json::from_value(answer)?;
            total.notes += done.notes;
            total.facts += done.facts;
            total.skipped += done.skipped;
            offset += batch.len();
        }
    }
    if target.json {
        print_json(&total)?;
    } else {
        let Imported { notes, facts, skipped, .. } = total;
        print(&format!("New notes: {notes}. New facts: {facts}. Already stored: {skipped}."))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// UTF-8, or UTF-16 with a BOM, as PowerShell saves an export.
fn read(file: &Path) -> std::io::Result<String> {
    let source: Box<dyn Read> = if file == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(file)?)
    };
    let mut bytes = Vec::new();
    if source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        return Err(std::io::Error::other("it is larger than 512 MiB; split it"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(std::io::Error::other("it is not UTF-8; save it in that encoding")),
    }
}
