//! How a trigger's task counts, and whose rights it has.

use hopgate_ledger::{Budget, Caller, CallerKind, Outcome, Task};

use super::world::{World, client};
use crate::{
    admission::Target,
    request::Request,
    triggers::{self, Cause, Fired, Firing, Trigger, TriggerKind},
};

fn trigger() -> Trigger {
    Trigger::new("repair", TriggerKind::CheckFailed)
}

/// Fires in the thread of `task`, for `agent`.
fn fire(world: &World, task: &Task, agent: &str, key: &str, cause: Cause) -> Fired {
    let mut firing = Firing::new(key, "checks failed", Target::Stored(world.thread(task)), cause);
    (firing.agent, firing.request) = (Some(agent.into()), "Repair it.".into());
    world.write(|rules, tx| triggers::fire(rules, tx, &trigger(), firing)).unwrap()
}

/// Ends `task`, whose push then fires the trigger.
fn after(world: &World, task: &Task, agent: &str) -> Task {
    world.end_turn(task, "Pushed.", Outcome::Ok);
    let Fired::Task(fired) = fire(world, task, agent, &task.id, Cause::Task(Box::new(world.task(task))))
    else {
        panic!("it did not fire")
    };
    fired
}

#[test]
fn what_an_agents_task_causes_is_a_hop_with_its_chains_rights_and_budget() {
    for cap in 0..5 {
        let world = World::with_hop_cap(cap);
        let first = world.ask("a");
        let mut task = first.clone();
        for hop in 1..=cap + 1 {
            task = after(&world, &task, "a");
            assert_eq!((&task.chain, task.hop, &task.terms.caller), (&first.id, hop, &first.terms.caller));
            assert_eq!(task.outcome, (hop > cap).then_some(Outcome::HopCap));
        }
    }
    let world = World::new();
    let ci = client("ci", CallerKind::Service).with_agents(Some(vec!["a".into()]));
    let send = |caller: &Caller| world.send(caller, Request::new("a", "go")).unwrap();
    assert_eq!(after(&world, &send(&ci), "b").outcome, Some(Outcome::Denied));
    let poor = client("poor", CallerKind::Service).with_limits(0, Budget::new(Some(1), None, None));
    assert_eq!(after(&world, &send(&poor), "a").outcome, Some(Outcome::Budget));
}

#[test]
fn each_cause_counts_as_its_asker_does_and_a_refusal_leaves_the_event_unfired() {
    let mut world = World::new();
    let task = world.ask("a");
    let person = Cause::Person { name: "dana".into(), said_at: None };
    for (key, cause, hops) in [("1", Cause::Agent("b".into()), 1), ("2", Cause::Service, 1), ("3", person, 0)]
    {
        let Fired::Task(fired) = fire(&world, &task, "a", key, cause) else { panic!("it did not fire") };
        assert_eq!((world.thread(&task).hops, &*fired.terms.caller.client), (hops, "triggers"));
    }
    assert!(
        matches!(fire(&world, &task, "b", "1", Cause::Service), Fired::Repeat(first) if first.agent == "a")
    );

    world.rules.trigger_caller.agents = Some(vec!["a".into()]);
    let cause = || Cause::Task(Box::new(task.clone()));
    assert!(matches!(fire(&world, &task, "b", "4", cause()), Fired::Refused(_)));
    assert!(matches!(fire(&world, &task, "a", "4", cause()), Fired::Task(_)));
    world.write(|rules, tx| triggers::skip(rules, tx, &trigger(), "4", "checks failed", "too late")).unwrap();
    let events = world.write(|_, tx| Ok(tx.trigger_events("repair")?)).unwrap();
    assert!(events.len() == 4 && events.iter().all(|event| event.task.is_some() && event.reason.is_none()));
}
