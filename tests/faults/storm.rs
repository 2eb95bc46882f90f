//! Load through both doors while nodes are killed and frozen, and Gitea and PostgreSQL are cut off.
//!
//! `HOPGATE_FAULT_KILLS` sets the length and `HOPGATE_FAULT_SEED` the choices. The seed fixes what is done
//! and in which order; where in a node's work each fault lands is up to the machine.

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::Signal;
use serde_json::json;
use tokio::{task::JoinSet, time::sleep};

use super::{
    END_BUSY_LEASES,
    audit::{self, Promises},
    node, through,
    witness::Witness,
};
use crate::support::*;

/// Rounds after which the load moves on to new threads.
const ROUNDS_PER_THREAD: u64 = 8;
const LEASE_SECONDS: u64 = 5;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Storm {
    random: StdRng,
    nodes: Vec<Gateway>,
    forge: Forge,
    witness: Witness,
    to_gitea: Cable,
    database: Option<Postgres>,
    to_postgres: Option<Cable>,
    issue: Option<Issue>,
    /// Each gives its step and the id of its task.
    senders: JoinSet<(String, String)>,
    promises: Promises,
}

impl Storm {
    async fn start(mut database: Option<Postgres>, node_count: usize, seed: u64) -> Self {
        let (forge, witness) = (Forge::start().await, Witness::start().await);
        let to_gitea = Cable::to(forge.url.rsplit(':').next().unwrap().parse().unwrap()).await;
        let mut to_postgres = None;
        if let Some(database) = &mut database {
            database.port = to_postgres.insert(Cable::to(database.port).await).port;
        }
        let forge_config = forge.config().replace(&forge.url, &format!("http://127.0.0.1:{}", to_gitea.port));
        let mut nodes = Vec::new();
        for number in 0..node_count {
            // A long run has more mentions than one person is allowed by default.
            let config =
                witness.agents(number) + &forge_config + "poll_interval = \"2s\"\nmentions_per_hour = 0\n";
            nodes.push(node(database.as_ref(), LEASE_SECONDS, &config).await);
        }
        // With two hooks, most mentions arrive twice, besides being found by the poller.
        for node in nodes.iter().take(2) {
            forge.connect(node).await;
        }
        let (random, senders, promises) = (StdRng::seed_from_u64(seed), JoinSet::new(), Promises::default());
        Self {
            random,
            nodes,
            forge,
            witness,
            to_gitea,
            database,
            to_postgres,
            issue: None,
            senders,
            promises,
        }
    }

    async fn round(&mut self, round: u64) {
        let step = format!("{}-{round}.0", if self.random.random_ratio(1, 6) { "loop" } else { "once" });
        if self.random.random_bool(0.5) {
            self.send(&step, round);
        } else {
            self.mention(&step, round).await;
        }
        sleep(Duration::from_millis(self.random.random_range(0..400))).await;

        // Every kind of fault comes early once, so that a short run has them all.
        match round % 50 {
            3 | 28 => self.to_gitea.cut(),
            6 | 30 => self.to_gitea.mend(),
            8 => self.freeze(round).await,
            15 => self.suspend(round).await,
            11 | 40 => self.cut_postgres().await,
            _ => {}
        }
        let victim = self.random.random_range(0..self.nodes.len());
        self.nodes[victim].kill().await;
        self.nodes[victim].serve().await;
    }

    /// Sends as a careful client does: again and again, to any node, until one answers. Then once more.
    fn send(&mut self, step: &str, round: u64) {
        let mut doors: Vec<_> = self.nodes.iter().map(|node| through(node, "a")).collect();
        doors.rotate_left(self.random.random_range(0..self.nodes.len()));
        let message = Message::new(step).with("contextId", format!("thread-{}", round / ROUNDS_PER_THREAD));
        let params = json!({"message": message.0, "configuration": {"returnImmediately": true}});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params});
        let step = step.to_owned();
        self.senders.spawn(async move {
            let mut ids = Vec::new();
            for door in doors.iter().cycle().take(2000) {
                let attempt =
                    async { door.post().json(&call).send().await?.json::<serde_json::Value>().await };
                let answer = attempt.await.unwrap_or_default();
                ids.extend(answer["result"]["task"]["id"].as_str().map(str::to_owned));
                if let [first, again] = ids.as_slice() {
                    assert_eq!(first, again, "the repeat of {step} made a second task");
                    return (step, ids.remove(0));
                }
                sleep(Duration::from_millis(100)).await;
            }
            panic!("no node took {step}");
        });
    }

    async fn mention(&mut self, step: &str, round: u64) {
        let text = format!("@a {step}");
        match &self.issue {
            Some(issue) if round % ROUNDS_PER_THREAD > 1 => drop(issue.comment("alice", &text).await),
            _ => self.issue = Some(self.forge.open_issue("alice", "More work", &text).await),
        }
        self.promises.mentioned.push(step.to_owned());
    }

    /// Stops a node in the middle of a turn, for longer than its lease.
    async fn freeze(&mut self, round: u64) {
        let runner = self.start_a_slow_turn(round).await;
        self.nodes[runner].signal(Signal::STOP);
        sleep(Duration::from_secs(2 * LEASE_SECONDS)).await;
        self.thaw(runner).await;
    }

    /// Like a virtual machine whose clock stops with it, the node wakes unaware that its lease is over.
    /// Only the ledger's check of each commit can then stop it.
    async fn suspend(&mut self, round: u64) {
        let Some(database) = self.database.clone() else { return };
        let runner = self.start_a_slow_turn(round).await;
        self.nodes[runner].signal(Signal::STOP);
        database.sql(END_BUSY_LEASES);
        until("the others to take over", async || {
            database.sql("SELECT id FROM nodes WHERE expires_at = 0").is_empty()
        })
        .await;
        self.thaw(runner).await;
    }

    async fn thaw(&mut self, frozen: usize) {
        if self.nodes.len() > 1 {
            let awake = &self.nodes[(frozen + 1) % self.nodes.len()];
            self.promises
                .settled
                .extend(audit::tasks(awake).await.into_iter().flatten().filter(Task::is_settled));
        }
        self.nodes[frozen].signal(Signal::CONT);
        sleep(Duration::from_millis(500)).await;
    }

    /// Gives the node that runs it. A lease that is lost to a busy machine can end a task before its turn begins.
    async fn start_a_slow_turn(&mut self, round: u64) -> usize {
        for attempt in 0..10 {
            let step = format!("slow-{round}x{attempt}.0");
            self.send(&step, round);
            let begun =
                eventually("the slow turn", async || self.witness.runs().get(&step).map(|nodes| nodes[0]));
            if let Ok(runner) = tokio::time::timeout(Duration::from_secs(4 * LEASE_SECONDS), begun).await {
                return runner;
            }
        }
        panic!("no slow turn began");
    }

    async fn cut_postgres(&mut self) {
        let outage = Duration::from_millis(self.random.random_range(100..LEASE_SECONDS * 1500));
        if let Some(cable) = &self.to_postgres {
            cable.cut();
            sleep(outage).await;
            cable.mend();
        }
    }
}

async fn weather_a_storm(database: Option<Postgres>, node_count: usize) {
    let (kills, seed) = (setting("HOPGATE_FAULT_KILLS", 20), setting("HOPGATE_FAULT_SEED", 1));
    println!("{kills} kills with seed {seed}");
    let mut storm = Storm::start(database, node_count, seed).await;
    for round in 0..kills {
        storm.round(round).await;
    }
    // A kill often cuts a loop short, so one that is left alone makes sure that the cap is reached.
    storm.send(&format!("loop-{kills}.0"), kills);
    storm.to_gitea.mend();
    storm.promises.acknowledged = in_time("the senders", storm.senders.join_all()).await;
    audit::check(&storm.promises, &storm.nodes[0], &storm.forge, &storm.witness).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_node_on_sqlite_keeps_its_promises() {
    weather_a_storm(None, 1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn three_nodes_on_postgres_keep_their_promises() {
    weather_a_storm(Some(Postgres::start()), 3).await;
}
