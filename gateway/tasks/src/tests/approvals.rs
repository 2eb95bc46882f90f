//! The policy's decisions, and who may answer an approval.

use hopgate_ledger::{Answer, CallerKind, Door, Outcome, Scope, State, Task};
use serde_json::json;

use super::world::{SECRET, World, answer_to, client, person};
use crate::{
    approvals::{self, Gate},
    control,
    error::Error,
    policy::Proposal,
    request::Request,
    rows::millis,
};

const ASK_FOR_TASKS: &str = r#"decision := "ask""#;
const ASK_FOR_COMMANDS: &str =
    "default decision := \"allow\"\ndecision := \"ask\" if input.action == \"command\"";

fn propose(world: &World, task: &Task, command: &str) -> Gate {
    let proposal = Proposal::new("command", json!({ "command": command }), format!("Run {command}"));
    let mut task = world.task(task);
    world.write(|rules, tx| approvals::gate(rules, tx, &mut task, &proposal)).unwrap()
}

#[test]
fn a_task_that_the_policy_denies_is_rejected_with_its_reason() {
    let world = World::with_policy("decision := \"deny\"\nreason := \"Not today.\"");
    let task = world.ask("a");
    assert_eq!((task.outcome, &*task.note), (Some(Outcome::Denied), "Policy denies this task. Not today."));
    assert!(world.queued().is_empty());
}

#[test]
fn a_task_is_queued_when_approved_and_rejected_when_denied() {
    let world = World::with_policy(ASK_FOR_TASKS);
    let (wanted, unwanted) = (world.ask("a"), world.ask("a"));
    assert_eq!((wanted.state, wanted.outcome), (State::AuthRequired, Some(Outcome::Approval)));

    assert_eq!(world.send(&person(), answer_to(&wanted, "Approve.")).unwrap().state, State::Submitted);
    assert_eq!(world.send(&person(), answer_to(&unwanted, "no")).unwrap().note, "dana denied this task.");
    assert_eq!(world.queued(), [wanted.id]);
}

#[test]
fn only_a_person_who_is_an_admin_answers_and_never_through_a_model() {
    let world = World::with_policy(ASK_FOR_TASKS);
    let erin = client("erin", CallerKind::Person);
    let task = world.send(&erin, Request::new("a", "go")).unwrap();
    let mut service = person();
    service.kind = CallerKind::Service;

    let approve = || answer_to(&task, "approve");
    assert!(matches!(world.send(&erin, approve()), Err(Error::MissingScope(Scope::Admin))));
    assert!(matches!(world.send(&service, approve()), Err(Error::Forbidden(_))));
    assert!(matches!(
        world.send(&person(), Request { door: Door::Mcp, ..approve() }),
        Err(Error::Forbidden(_))
    ));
    assert!(matches!(world.send(&person(), answer_to(&task, "yes, if it is safe")), Err(Error::Invalid(_))));
    assert_eq!(world.task(&task).outcome, Some(Outcome::Approval));
}

#[test]
fn an_answer_holds_for_exactly_what_was_shown() {
    let world = World::with_policy(ASK_FOR_COMMANDS);
    let task = world.launch(&world.ask("a"));
    assert_eq!(propose(&world, &task, "make"), Gate::Waiting);
    assert!(matches!(propose(&world, &task, "make install"), Gate::Closed(_)));

    world.send(&person(), answer_to(&task, "approve")).unwrap();
    assert_eq!(propose(&world, &task, "make"), Gate::Open);
    assert_eq!(propose(&world, &task, "make install"), Gate::Waiting);
    world.send(&person(), answer_to(&task, "deny")).unwrap();
    assert_eq!(propose(&world, &task, "make install"), Gate::Closed("dana denied this command.".into()));
    assert_eq!(propose(&world, &world.launch(&world.ask("a")), "make"), Gate::Waiting);
}

#[test]
fn an_approval_holds_no_secret() {
    let world = World::with_policy(ASK_FOR_COMMANDS);
    propose(&world, &world.launch(&world.ask("a")), &format!("login {SECRET}"));
    let approval = world.write(|_, tx| Ok(tx.open_approvals()?)).unwrap().remove(0);
    assert_eq!(
        (&*approval.summary, approval.detail),
        ("Run login [masked]", json!({ "command": "login [masked]" }))
    );
}

#[test]
fn an_approval_expires_at_its_time_and_cannot_be_answered_then() {
    let world = World::with_policy(ASK_FOR_TASKS);
    let task = world.ask("a");
    world.advance(millis(world.rules.limits.approval_timeout) - 1);
    assert_eq!(world.write(approvals::expire_due).unwrap(), Some(1));

    world.advance(1);
    assert!(matches!(world.send(&person(), answer_to(&task, "approve")), Err(Error::WrongState(_))));
    assert_eq!(world.write(approvals::expire_due).unwrap(), None);
    assert_eq!(world.task(&task).note, "Nobody approved this task in time; ask again.");
}

#[test]
fn a_cancel_withdraws_the_approval() {
    let world = World::with_policy(ASK_FOR_TASKS);
    let task = world.ask("a");
    world.write(|rules, tx| control::cancel(rules, tx, &task.id, "dana")).unwrap();

    let id = task.approval.unwrap();
    let refusal =
        world.write(|rules, tx| approvals::answer(rules, tx, &id, Answer::Approved, "dana")).unwrap_err();
    assert_eq!(refusal.to_string(), format!("approval {id} is already withdrawn"));
}
