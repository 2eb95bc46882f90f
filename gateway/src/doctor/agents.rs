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
        match spec.try_program().await {
            Ok(None) => {}
            Ok(Some(trial)) => {
                findings.push(program(&subject, &trial));
                findings.extend(trial.missing_packages.iter().map(|package| missing(&subject, package)));
            }
            // A failure names no path of the host, but here the operator is the reader.
            Err(mut failure) => {
                failure.reason.extend(spec.program.iter().map(|path| format!(" (`program` is {path:?})")));
                findings.push(Finding::of(&subject, failure));
            }
        }
    }
    findings.push(payment(&subject, spec).await);
    if let Some(model) = spec.unlisted_default_model().await {
        let found = format!("it would ask for `{model}`, which its server does not list; set its `model`");
        findings.push(Finding::warning(&subject, found));
    }
    findings
}

fn program(subject: &str, trial: &Trial) -> Finding {
    let program = trial.program.display();
    let Some(version) = &trial.version else {
        return Finding::ok(subject, format!("{program} is installed"));
    };
    match &trial.tested_version {
        Some(tested) if numbers(version) > numbers(tested) => Finding::warning(
            subject,
            format!(
                "{program} is {version}, newer than the tested {tested}; `hopgate doctor --live` tries it"
            ),
        ),
        Some(tested) if numbers(version) < numbers(tested) => {
            Finding::warning(subject, format!("{program} is {version}, and hopgate is tested with {tested}"))
        }
        _ => Finding::ok(subject, format!("{program} is {version}")),
    }
}

/// The first `1.2.3` in what a CLI says to `--version`.
fn numbers(version: &str) -> Option<[u64; 3]> {
    version.split(|letter: char| !letter.is_ascii_digit() && letter != '.').find_map(|word| {
        let mut numbers = word.split('.').map(|number| number.parse().ok());
        Some([numbers.next()??, numbers.next()??, numbers.next()??])
    })
}

fn missing(subject: &str, package: &str) -> Finding {
    let found = format!(
        "some of its tools fail without the package `{package}`; install that with the system's package manager"
    );
    Finding::warning(subject, found)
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

#[cfg(test)]
mod tests {
    use super::numbers;

    #[test]
    fn versions_compare_by_their_numbers() {
        assert_eq!(numbers("GitHub Copilot CLI 1.0.102."), Some([1, 0, 102]));
        assert_eq!(numbers("grok4 v1.0.41-beta (9f2.1)"), Some([1, 0, 41]));
        assert!(numbers("1.0.410") > numbers("1.0.41") && numbers("0.100.0") > numbers("0.72.0"));
        assert_eq!(numbers("dev"), None);
    }
}
