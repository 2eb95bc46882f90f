//! Prints each step, and keeps a dry run from taking any.

use std::{path::Path, process::ExitCode};

use anyhow::Context;
use serde::Serialize;

use crate::terminal::{inert, print, print_json};

#[derive(Serialize)]
struct Step {
    /// `found`, `done`, `would`, `ok`, `warn` or `failed`.
    status: &'static str,
    what: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

pub(super) struct Steps {
    dry_run: bool,
    json: bool,
    taken: Vec<Step>,
    /// What to do once the gateway runs.
    pub(super) next: Option<String>,
}

impl Steps {
    pub(super) fn new(dry_run: bool, json: bool) -> Self {
        Self { dry_run, json, taken: Vec::new(), next: None }
    }

    /// Notes something that is there already.
    pub(super) fn found(&mut self, what: impl Into<String>) -> anyhow::Result<()> {
        self.record("found", what.into(), None)
    }

    pub(super) fn warn(&mut self, what: String) -> anyhow::Result<()> {
        self.record("warn", what, None)
    }

    /// Makes a change. In a dry run `change` is never begun, and there is no result.
    pub(super) async fn take<T>(
        &mut self,
        what: String,
        change: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<Option<T>> {
        if self.dry_run {
            return self.record("would", what, None).map(|()| None);
        }
        let made = change.await.with_context(|| format!("cannot {what}"))?;
        self.record("done", what, None).map(|()| Some(made))
    }

    pub(super) fn checked(&mut self, what: &str, remedy: Option<String>) -> anyhow::Result<()> {
        self.record(if remedy.is_some() { "failed" } else { "ok" }, what.to_owned(), remedy)
    }

    fn record(&mut self, status: &'static str, what: String, remedy: Option<String>) -> anyhow::Result<()> {
        if !self.json {
            print(&inert(&format!("{status:<7}{what}")))?;
            remedy.iter().try_for_each(|remedy| print(&format!("       {remedy}")))?;
        }
        self.taken.push(Step { status, what, remedy });
        Ok(())
    }

    /// `draft` is the config that a dry run would have written.
    pub(super) fn finish(self, config: &Path, draft: Option<&str>) -> anyhow::Result<ExitCode> {
        let ok = self.taken.iter().all(|step| step.remedy.is_none());
        let path = config.display();
        match draft {
            _ if self.json => {
                print_json(
                    &serde_json::json!({ "ok": ok, "config": config, "steps": self.taken, "draft": draft }),
                )?;
            }
            Some(draft) => print(&format!("\nNothing was changed. {path} would be:\n\n{draft}"))?,
            None if ok => {
                print(&format!("\nStart the gateway with: hopgate --config {path} serve"))?;
                self.next.iter().try_for_each(|next| print(next))?;
            }
            None => print(&format!("\nFix what failed, then check with: hopgate --config {path} doctor"))?,
        }
        Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
