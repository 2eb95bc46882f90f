//! Cancel and retry.

use std::sync::Arc;

use hopgate_ledger::{AuditKind, Door, Outcome, Stage, State, Task};
use serde_json::json;

use super::world::{Queue, World, person};
use crate::{
    admission::Origin,
    control,
    error::{Error, Result},
    lifecycle,
    request::Request,
};

fn cancel(world: &World, task: &Task) -> Result<Task> {
    world.write(|rules, tx| control::cancel(rules, tx, &task.id, "dana"))
}

fn retry(world: &World, task: &Task, door: Door) -> Result<Task> {
    let (task, origin) = (world.task(task), Origin::client(person(), world.thread(task)));
    world.write(|rules, tx| control::retry(rules, tx, &task, door, origin))
}

fn delegate(world: &World, parent: &Task) -> Task {
    let request = Request { door: Door::Tool, ..Request::new("b", "help") };
    world.admit(request, Origin::hop(parent, world.thread(parent))).unwrap()
}

#[test]
fn a_queued_task_is_canceled_at_once_and_a_second_cancel_changes_nothing() {
    let world = World::new();
    let task = world.ask("a");
    assert_eq!(cancel(&world, &task).unwrap().state, State::Canceled);
    assert_eq!(cancel(&world, &task).unwrap().state, State::Canceled);
    assert_eq!(world.audited(&task, AuditKind::Control), [r#"{"did":"cancel"}"#]);
}

#[test]
fn a_completed_task_cannot_be_canceled() {
    let world = World::new();
    let task = world.ask("a");
    world.end_turn(&task, "Done.", Outcome::Ok);
    assert!(matches!(cancel(&world, &task), Err(Error::NotCancelable(State::Completed))));
}

#[test]
fn a_running_task_is_canceled_when_its_turn_ends_and_takes_its_children_with_it() {
    let world = World::new();
    let task = world.launch(&world.ask("a"));
    let child = delegate(&world, &task);

    let canceling = cancel(&world, &task).unwrap();
    assert_eq!((canceling.state, canceling.canceling), (State::Working, true));
    assert_eq!(world.change(&task, lifecycle::abandon).state, State::Canceled);
    assert_eq!(world.task(&child).state, State::Canceled);
}

#[test]
fn a_failed_workflow_cancels_its_children_and_a_failed_agent_does_not() {
    let world = World::new();
    for (agent, state) in [("flow", State::Canceled), ("a", State::Submitted)] {
        let parent = world.ask(agent);
        let child = delegate(&world, &parent);
        world.end_turn(&parent, "", Outcome::Error);
        assert_eq!(world.task(&child).state, state, "{agent}");
    }
}

#[test]
fn a_task_that_ends_during_its_merge_says_that_the_result_is_not_known() {
    let world = World::new();
    for (stage, is_sent) in [(Stage::Merge, false), (Stage::Merging, true)] {
        let task = world.change(&world.launch(&world.ask("a")), |rules, tx, task| {
            (task.next.stage, task.next.merge) = (stage, Some(json!({ "head": "abc" })));
            lifecycle::settle(rules, tx, task, Outcome::Canceled, String::new())
        });
        assert_eq!(task.note.starts_with("A merge was under way"), is_sent);
        let expected = is_sent.then_some(r#"{"head":"abc","outcome":"unknown"}"#);
        assert_eq!(world.audited(&task, AuditKind::Merge), expected.as_slice());
    }
}

#[test]
fn a_retry_is_a_new_task_with_the_same_request_and_no_more_freedom() {
    let world = World::new();
    let review = Request { skill: Some("review".into()), ..Request::new("a", "go") };
    let hop = world.hand_on(&world.send(&person(), review).unwrap(), "b");
    assert!(matches!(retry(&world, &hop, Door::A2a), Err(Error::WrongState(_))));
    world.end_turn(&hop, "", Outcome::Error);

    let again = retry(&world, &hop, Door::A2a).unwrap();
    assert_ne!(again.id, hop.id);
    assert_eq!(
        (&again.thread, &*again.agent, &*again.author, again.terms.read_only),
        (&hop.thread, "b", "dana", true)
    );
    assert_eq!(world.write(|_, tx| Ok(tx.requests(&again.id)?)).unwrap()[0].text, "go on");
}

#[test]
fn a_clients_retry_needs_room_in_the_queue_and_one_from_the_forge_does_not() {
    let mut world = World::new();
    let task = cancel(&world, &world.ask("a")).unwrap();
    (world.rules.limits.max_queued, world.rules.queue) = (1, Arc::new(Queue(1)));

    assert!(matches!(retry(&world, &task, Door::A2a), Err(Error::QueueFull(1))));
    assert_eq!(retry(&world, &task, Door::Forge).unwrap().state, State::Submitted);
}
