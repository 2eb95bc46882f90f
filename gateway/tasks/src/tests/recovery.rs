//! What becomes of the tasks of a gateway or node that has stopped.

use hopgate_ledger::{Node, Outcome, Stage, State, Task};

use super::world::World;
use crate::{
    lifecycle::is_queued,
    recovery::{reap, recover},
};

/// A running task whose turn is over, and that has come to this stage.
fn at_stage(world: &World, stage: Stage) -> Task {
    world.change(&world.launch(&world.ask("a")), |_, tx, task| {
        task.next.stage = stage;
        Ok(tx.update_task(task)?)
    })
}

#[test]
fn a_restart_runs_no_turn_twice_and_queues_what_is_safe_to_repeat() {
    let world = World::new();
    let (running, asking) = (world.launch(&world.ask("a")), world.ask_back(&world.ask("a")));
    let safe = [world.ask("a"), world.launch(&world.ask("flow")), at_stage(&world, Stage::Commit)];
    world.queued();

    world.write(recover).unwrap();
    assert_eq!(world.task(&running).outcome, Some(Outcome::Interrupted));
    assert_eq!((world.task(&asking).state, world.task(&asking).live), (State::InputRequired, false));
    let mut queued = world.queued();
    queued.sort();
    queued.dedup();
    assert_eq!(queued, safe.map(|task| task.id));
}

#[test]
fn another_node_takes_up_a_push_and_no_uncommitted_files() {
    let mut world = World::new();
    world.rules.is_shared = true;
    let (uncommitted, unpushed) = (at_stage(&world, Stage::Commit), at_stage(&world, Stage::Push));

    world.write(reap).unwrap();
    assert_eq!(world.task(&uncommitted).outcome, Some(Outcome::Interrupted));
    assert!(is_queued(&world.task(&unpushed)));
}

#[test]
fn a_nodes_tasks_are_left_alone_until_its_lease_runs_out() {
    let world = World::new();
    let task = world.change(&world.launch(&world.ask("a")), |_, tx, task| {
        tx.save_node(&Node::new("lease", "east", Vec::new(), tx.now() + 1000))?;
        task.node = Some("lease".into());
        Ok(tx.update_task(task)?)
    });

    world.advance(1000);
    world.write(reap).unwrap();
    assert!(world.task(&task).live);
    world.advance(1);
    world.write(reap).unwrap();
    assert_eq!(world.task(&task).outcome, Some(Outcome::Interrupted));
    assert!(world.write(|_, tx| Ok(tx.nodes()?)).unwrap().is_empty());
}
