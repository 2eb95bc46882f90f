//! Mixed tasks through a backlog that never empties. At the end the gateway must be as it was after the first tenth.
//!
//! `HOPGATE_SOAK_TASKS` sets the length, as `scripts/soak.sh` does. Without it the run is too short to judge memory
//! and CPU, and only prints them.

mod figures;
mod freezer;
mod model;
mod round;

use std::{collections::VecDeque, time::Duration};

use self::{
    figures::Meter,
    freezer::Freezer,
    model::Endpoint,
    round::{KINDS, MAX_RUNNING, Scene},
};
use crate::support::*;

/// Each round takes Gitea some thirty writes, so a short run has only these few, each in place of a tenth.
const SHORT_ROUNDS: usize = 4;
const MOST_GROWTH: f64 = 1.2;
/// One round in this many has the longest reply and a frozen forge. So has each tenth's first.
const ROUNDS_PER_FREEZE: usize = 100;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_lasting_backlog_leaves_the_gateway_level_and_every_text_whole() {
    let asked =
        std::env::var("HOPGATE_SOAK_TASKS").ok().map(|tasks| tasks.parse().expect("a number of tasks"));
    let is_long = asked.is_some();
    let tenth = asked.map_or(1, |tasks: usize| tasks.div_ceil(10 * KINDS.len()).max(1));
    let rounds = if is_long { 10 * tenth } else { SHORT_ROUNDS };
    let rounds_ahead = tenth.clamp(3, 125);
    let is_hard = |round: usize| (round % tenth).is_multiple_of(ROUNDS_PER_FREEZE);

    let (forge, model) = (Forge::start().await, Endpoint::start().await);
    let freezer = Freezer::before(&forge).await;
    let config = round::config(&model) + &forge.config().replace(&forge.url, &freezer.url);
    let gateway = Gateway::start(&config).await;
    forge.connect(&gateway).await;
    let scene = Scene { gateway, forge, model };
    let send = async |round| match (is_hard(round), is_long) {
        // More than the sockets to a stalled reader hold.
        (true, true) => scene.send(round, 6_000_000).await,
        // More than a comment holds.
        (true, false) => scene.send(round, 70_000).await,
        (false, _) => scene.send(round, 5_000).await,
    };

    let mut backlog = VecDeque::new();
    for round in 0..rounds_ahead {
        backlog.push_back(send(round).await);
    }
    let (mut meter, mut tenths, mut canceled) = (Meter::start(&scene.gateway), Vec::new(), 0);
    for round in 0..rounds {
        freezer.set_frozen(is_hard(round));
        backlog.push_back(send(round + rounds_ahead).await);
        let oldest = backlog.pop_front().unwrap();
        let thaw = async {
            if is_hard(round) {
                freezer.holds_a_call().await;
                tokio::time::sleep(Duration::from_secs(if is_long { 5 } else { 0 })).await;
                freezer.set_frozen(false);
            }
        };
        canceled += tokio::join!(scene.finish(oldest), thaw).0;
        if (round + 1) % tenth == 0 {
            until("the backlog to fill every place", async || scene.model.held() == MAX_RUNNING).await;
            tenths.push(meter.read(tenth * KINDS.len()));
            println!("{} tasks: {}", (round + 1) * KINDS.len(), tenths.last().unwrap());
        }
    }

    let (first, last) = (&tenths[0], tenths.last().unwrap());
    let is_level = |first: f64, last: f64| first > 0.0 && last <= first * MOST_GROWTH;
    assert!(canceled > rounds, "only {canceled} tasks were canceled");
    assert!(is_level(first.longest_line, last.longest_line), "the log's lines have grown");
    // Comments for the backlog may still be on their way.
    until("as few open files as after the first tenth", async || {
        is_level(first.open_files, meter.open_files())
    })
    .await;
    if is_long {
        assert!(is_level(first.memory_mib, last.memory_mib), "the memory has grown");
        assert!(is_level(first.cpu_ms_per_task, last.cpu_ms_per_task), "the CPU per task has grown");
    }
}
