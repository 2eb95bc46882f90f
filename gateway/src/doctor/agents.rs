//! The checks of one agent: its program in its own sandbox, and who pays for it.

use hopgate_launchers::{AgentSpec, FailureKind, Payer, Trial};

use super::finding::Finding;

pub(super) async fn examine(spec: &AgentSpec, has_sandbox: bool) -> Vec<Finding> {
    let subject = format!("agent {}", spec.name);
    let mut findings = Vec::new();
    if spec.launcher.is_untested() {
        let found = format!(
            "{} was not run for real: its launcher is written from its documentation",
            spec.launcher.title()
        );
        findings.push(Finding::warning(&subject, found));
    }
    if spec.is_sandboxed() && !has_sandbox {
        findings.push(Finding::warning(
            &subject,
            "its program was not tried, because the sandbox does not start",
        ));
    } else {
        findings.extend(match spec.try_program().await {
            Ok(trial) => trial.map(|trial| program(&subject, &trial)),
            Err(failure) => Some(Finding::of(&subject, failure)),
        });
    }
    findings.push(payment(&subject, spec).await);
    findings
}

fn program(subject: &str, trial: &Trial) -> Finding {
    let program = trial.program.display();
    match (&trial.version, &trial.tested_version) {
        (Some(version), Some(tested)) if !version.contains(tested) => {
            Finding::warning(subject, format!("{program} is {version}, and hopgate is tested with {tested}"))
        }
        (Some(version), _) => Finding::ok(subject, format!("{program} is {version}")),
        (None, _) => Finding::ok(subject, format!("{program} is installed")),
    }
}

async fn payment(subject: &str, spec: &AgentSpec) -> Finding {
    let payer = spec.payer();
    let paid = format!("paid by {payer}");
    match (spec.try_model().await, &payer) {
        // The vendor may be out of reach only from where this command runs; a `base_url` is likelier wrong.
        (Err(failure), _) if failure.kind == FailureKind::Error && spec.base_url.is_none() => {
            Finding::warning(subject, format!("{paid}, which could not be checked: {}", failure.reason))
        }
        (Err(failure), _) => Finding::of(subject, failure),
        (Ok(_), Payer::Login(_) | Payer::Environment(_)) => Finding::warning(
            subject,
            format!("{paid}; the agent can read it, whereas an `api_key` stays in the gateway"),
        ),
        (Ok(_), Payer::Nobody) => Finding::ok(subject, "it needs no key"),
        (Ok(true), _) => Finding::ok(subject, format!("{paid}, which the model's server accepts")),
        (Ok(false), _) => Finding::ok(
            subject,
            format!("{paid}; the model's server answers, but has no list of models to try the key on"),
        ),
    }
}
