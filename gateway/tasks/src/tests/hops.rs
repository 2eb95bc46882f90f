//! Summonses, the hop cap, and what a person's words reset.

use hopgate_ledger::{CallerKind, Door, Outcome, State, Task};

use super::world::{World, answer_to, client, person};
use crate::{
    admission::{Origin, reset_hops},
    control,
    error::Error,
    observer::Change,
    request::Request,
};

/// A person's words that ask for no task. Returns the thread's count after them.
fn say(world: &World, task: &Task, said_at: Option<i64>) -> u32 {
    world.write(|_, tx| reset_hops(tx, &task.thread, said_at)).unwrap();
    world.thread(task).hops
}

fn release(world: &World, task: &Task) -> Vec<Task> {
    world.write(|rules, tx| control::release(rules, tx, &task.thread, "dana")).unwrap()
}

#[test]
fn a_summons_becomes_a_hop_with_the_first_callers_rights() {
    let world = World::new();
    let first = world.ask("a");
    let hop = world.hand_on(&first, "b");
    assert_eq!((&*hop.agent, &*hop.author, hop.door, hop.hop), ("b", "a", Door::Reply, 1));
    assert_eq!((hop.thread, hop.chain, hop.terms.caller), (first.thread, first.id, person()));
}

#[test]
fn a_failed_turn_a_step_and_an_agent_that_may_not_summon_nobody() {
    let mut world = World::new();
    world.rules.agents[1].may_summon = false;
    let step = world.send(&person(), Request { door: Door::Step, ..Request::new("a", "go") }).unwrap();
    for (task, outcome) in
        [(world.ask("a"), Outcome::Error), (step, Outcome::Ok), (world.ask("b"), Outcome::Ok)]
    {
        assert_eq!(world.end_turn(&task, "@a go on", outcome), []);
    }
}

#[test]
fn hops_past_the_cap_are_held_and_a_release_queues_them_all() {
    let world = World::with_hop_cap(1);
    let hop = world.hand_on(&world.ask("a"), "b");
    let held = world.end_turn(&hop, "@a one\n@b two", Outcome::Ok);
    assert_eq!(world.changes(&held[0]), [Change::Admitted, Change::Held { first: true }]);
    assert_eq!(world.changes(&held[1]), [Change::Admitted, Change::Held { first: false }]);
    assert!(!world.queued().contains(&held[0].id));
    assert!(matches!(world.send(&person(), answer_to(&held[0], "yes")), Err(Error::WrongState(_))));

    assert!(release(&world, &hop).iter().all(|task| task.state == State::Submitted));
    assert_eq!(world.queued(), [&*held[0].id, &*held[1].id]);
    assert!(world.changes(&held[0]).ends_with(&[Change::Released, Change::Resumed]));
    assert_eq!(world.hand_on(&held[0], "b").outcome, Some(Outcome::HopCap));
}

#[test]
fn a_persons_words_reset_the_thread_and_not_a_chain() {
    let world = World::with_hop_cap(1);
    let hop = world.hand_on(&world.ask("a"), "b");
    assert_eq!(say(&world, &hop, None), 0);
    assert_eq!(world.hand_on(&hop, "a").outcome, Some(Outcome::HopCap));
}

#[test]
fn late_words_reset_only_the_hops_before_them() {
    let world = World::new();
    let earlier = world.hand_on(&world.ask("a"), "b");
    let said_at = world.advance(10);
    let later = world.hand_on(&earlier, "a");
    world.advance(10);

    assert_eq!(say(&world, &later, Some(said_at)), 1);
    assert_eq!(say(&world, &later, Some(0)), 1);
    assert_eq!(say(&world, &later, Some(said_at + 1)), 0);
}

#[test]
fn a_late_mention_lets_no_more_hops_run() {
    let world = World::with_hop_cap(1);
    let said_at = Some(world.advance(10));
    let hop = world.send(&client("bot", CallerKind::Agent), Request::new("a", "go")).unwrap();
    world.advance(10);

    let origin = Origin { said_at, ..Origin::client(person(), world.thread(&hop)) };
    let mention = world.admit(Request { door: Door::Forge, ..Request::new("a", "go") }, origin).unwrap();
    assert_eq!(mention.state, State::Submitted);
    assert_eq!(world.hand_on(&mention, "b").outcome, Some(Outcome::HopCap));
}

#[test]
fn late_words_keep_an_agents_answer_and_a_release_and_no_request_that_did_not_count() {
    let world = World::with_hop_cap(1);
    let bot = client("bot", CallerKind::Agent);
    let asking = world.ask_back(&world.ask("a"));
    let from = |caller| Origin::client(caller, world.thread(&asking));

    let said_at = Some(world.advance(10));
    world.admit(answer_to(&asking, "This one."), from(bot.clone())).unwrap();
    assert_eq!(say(&world, &asking, said_at), 1);

    let said_at = Some(world.advance(10));
    let held = world.admit(Request::new("b", "go"), from(bot)).unwrap();
    world.admit(Request::new("b", "go"), from(client("ci", CallerKind::Service))).unwrap();
    assert_eq!(held.outcome, Some(Outcome::HopCap));
    assert_eq!(say(&world, &asking, said_at), 0);

    release(&world, &held);
    assert_eq!(say(&world, &asking, said_at), 1);
}

#[test]
fn at_the_cap_only_a_person_answers_a_question() {
    let world = World::with_hop_cap(1);
    let bot = client("bot", CallerKind::Agent);
    let asking = world.ask_back(&world.send(&bot, Request::new("a", "go")).unwrap());
    assert!(matches!(world.send(&bot, answer_to(&asking, "This one.")), Err(Error::Forbidden(_))));
    assert_eq!(world.send(&person(), answer_to(&asking, "This one.")).unwrap().state, State::Working);
}

#[test]
fn passing_a_chain_on_to_a_remote_agent_is_a_hop() {
    let mut world = World::new();
    world.rules.agents[1].is_remote = true;
    let hop_of = |agent| {
        let request = Request { hop: Some(1), ..Request::new(agent, "go") };
        world.send(&client("peer", CallerKind::Service), request).unwrap().hop
    };
    assert_eq!(["a", "b"].map(hop_of), [1, 2]);
}
