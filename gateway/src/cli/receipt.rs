//! `hopgate receipt verify`, which needs no gateway, config or network.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use clap::Subcommand;
use hopgate_dispatch::RECEIPT_PREDICATE_TYPE;
use serde_json::Value;

use crate::{
    auth::JWKS_PATH,
    dsse::Keys,
    terminal::{inert, print, print_json},
    text_file::{read_text, read_text_within},
};

const LARGEST_RECEIPT_MIB: u64 = 32;

#[derive(Subcommand)]
pub(super) enum Receipt {
    /// Check a receipt's signature offline, and show what it says. Exits with 1 on any difference
    Verify {
        /// The task's artifact `receipt`, or the file on its pull request
        file: PathBuf,
        /// A saved copy of the gateway's /.well-known/jwks.json
        #[arg(long, value_name = "JWKS_FILE")]
        keys: PathBuf,
        /// Also require that it is about this commit, given in full
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
    },
}

impl Receipt {
    pub(super) fn run(self, json: bool) -> anyhow::Result<ExitCode> {
        let Self::Verify { file, keys, commit } = self;
        let keys = read_keys(&keys).with_context(|| {
            format!(
                "cannot use {} as the keys, which are a copy of the gateway's {JWKS_PATH}",
                keys.display()
            )
        })?;
        let envelope = read_text_within(&file, LARGEST_RECEIPT_MIB)
            .with_context(|| format!("cannot read the receipt {}", file.display()))?;
        let (statement, key) = verify(&keys, &envelope, commit.as_deref())
            .with_context(|| format!("the receipt {} is refused", file.display()))?;
        if json {
            print_json(&statement)?;
        } else {
            print(&summary(&statement, key))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn read_keys(path: &Path) -> anyhow::Result<Keys> {
    Keys::parse(&read_text(path)?)
}

fn verify<'a>(keys: &'a Keys, envelope: &str, commit: Option<&str>) -> anyhow::Result<(Value, &'a str)> {
    let (payload, key) = keys.open(envelope)?;
    let statement: Value = serde_json::from_slice(&payload).context("what it holds is not JSON")?;
    let kind = text(&statement, "/predicateType");
    ensure!(
        kind == RECEIPT_PREDICATE_TYPE,
        "it is a statement of the type {kind:?}, which this hopgate does not know"
    );
    let about = text(&statement, "/subject/0/digest/gitCommit");
    if let Some(commit) = commit {
        ensure!(
            about.eq_ignore_ascii_case(commit.trim()),
            "it is about the commit {about}, and not about {commit}"
        );
    }
    Ok((statement, key))
}

/// A field as it is shown. Empty where it is absent.
fn text(value: &Value, pointer: &str) -> String {
    let field = value.pointer(pointer).filter(|field| !field.is_null());
    field.map(|field| field.as_str().map_or_else(|| field.to_string(), Into::into)).unwrap_or_default()
}

fn summary(statement: &Value, key: &str) -> String {
    let field = |pointer| text(statement, pointer);
    let list = |pointer, show: fn(&Value) -> String| {
        let items = statement.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        Vec::from_iter(items.map(show)).join(", ")
    };
    let agent = |agent: &Value| match (text(agent, "/name"), text(agent, "/model")) {
        (name, model) if model.is_empty() => name,
        (name, model) => format!("{name} ({model})"),
    };
    let approval =
        |it: &Value| format!("{} {} by {}", text(it, "/action"), text(it, "/answer"), text(it, "/by"));
    let cost = match (field("/predicate/cost/costUsd"), field("/predicate/cost/isPartial") == "true") {
        (usd, _) if usd.is_empty() => "unknown".to_owned(),
        (usd, true) => format!("at least USD {usd}"),
        (usd, false) => format!("USD {usd}"),
    };
    let rows = [
        ("repository", field("/subject/0/name")),
        ("commit", field("/subject/0/digest/gitCommit")),
        ("tree", field("/subject/0/digest/gitTree")),
        ("command", field("/predicate/check/command")),
        ("check", field("/predicate/check/head")),
        ("new tests on base", field("/predicate/check/newTestsOnBase")),
        ("base tests on head", field("/predicate/check/baseTestsOnHead")),
        ("environment", field("/predicate/environment/key")),
        ("agents", list("/predicate/agents", agent)),
        ("hosts", list("/predicate/hosts", |host| text(host, ""))),
        ("approvals", list("/predicate/approvals", approval)),
        ("cost", cost),
        ("task", field("/predicate/task")),
        ("audit head", format!("{} {}", field("/predicate/audit/seq"), field("/predicate/audit/hash"))),
        ("signed", format!("{} with the key {key}", field("/predicate/issuedAt"))),
    ];
    let row = |(name, value): (&str, String)| {
        // A line break in a command must not pass for a row.
        let value = if value.is_empty() { "none".into() } else { inert(&value.replace('\n', "\\n")) };
        format!("\n{name:<19} {value}")
    };
    format!("The signature is good. The receipt says:{}", rows.map(row).concat())
}
