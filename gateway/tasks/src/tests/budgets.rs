//! The caps of a chain, a client and an agent.

use hopgate_ledger::{Budget, CallerKind, Outcome, Spent, State};

use super::world::{World, client};
use crate::{
    budget::{self, Check, DAY},
    request::Request,
};

fn turns(most: u64) -> Budget {
    Budget::new(Some(most), None, None)
}

#[test]
fn a_client_over_its_budget_is_rejected_until_the_next_day() {
    let world = World::new();
    let ci = client("ci", CallerKind::Service).with_limits(1, turns(1));
    let send = || world.send(&ci, Request::new("a", "go")).unwrap();
    world.end_turn(&send(), "Done.", Outcome::Ok);

    let refused = send();
    assert_eq!((refused.state, refused.outcome), (State::Rejected, Some(Outcome::Budget)));
    assert!(
        refused.note.starts_with("The budget of client ci is used up: 1 of 1 turns."),
        "{}",
        refused.note
    );
    assert_eq!(world.ask("a").state, State::Submitted);
    world.advance(DAY);
    assert_eq!(send().state, State::Submitted);
}

#[test]
fn a_chains_budget_stops_its_hops_and_no_other_chain() {
    let mut world = World::new();
    world.rules.limits.chain_budget = turns(2);
    let hop = world.hand_on(&world.ask("a"), "b");
    world.end_turn(&hop, "@a go on", Outcome::Ok);

    let tasks = world.write(|_, tx| Ok(tx.thread_tasks(&hop.thread)?)).unwrap();
    assert_eq!(tasks[2].outcome, Some(Outcome::Budget));
    assert_eq!(world.ask("a").state, State::Submitted);
}

#[test]
fn a_turn_may_reach_a_cap_and_not_pass_it() {
    let mut world = World::new();
    world.rules.agents[0].budget = Budget::new(None, None, Some(1.0));
    let mut task = world.launch(&world.ask("a"));
    let mut spend = |dollars| {
        world
            .write(|rules, tx| {
                budget::book(rules, tx, &mut task, &Spent::cost(dollars))?;
                Ok(budget::exceeded(rules, tx, &task, Check::DuringTurn)?.is_some())
            })
            .unwrap()
    };
    assert_eq!([spend(1.0), spend(0.5)], [false, true]);
}

#[test]
fn an_estimate_is_charged_once_and_is_never_shown_as_spend() {
    let mut world = World::new();
    world.rules.agents[0].budget = Budget::new(None, None, Some(1.0));
    let task = world.change(&world.launch(&world.ask("a")), |rules, tx, task| {
        budget::set_estimate(rules, tx, task, 1.0)?;
        budget::close_turn(rules, tx, task)?;
        budget::close_turn(rules, tx, task)?;
        Ok(tx.update_task(task)?)
    });

    assert_eq!((task.spent.cost_usd, task.spent.estimated_usd), (None, Some(1.0)));
    let refused = world.ask("a");
    assert!(refused.note.contains("1 of 1 US dollars, with estimates"), "{}", refused.note);
}
