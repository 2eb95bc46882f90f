//! Cuts a repository task at each of its stages, in each way, and holds what follows against the forge.
//!
//! By default each stage gets one cut and each cut is used. `HOPGATE_FAULT_CUTS=all` runs all 24 pairs.
//! `HOPGATE_FAULT_SEED` chooses the pairs, and where in its stage each cut falls.

mod holds;
mod scene;
mod verdict;

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

use self::scene::Scene;
use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    SetUp,
    Checkout,
    Turn,
    Commit,
    Push,
    PullRequest,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Cut {
    Cancel,
    Kill,
    FullDisk,
    FrozenForge,
}

async fn cut_at(stage: Stage) {
    let seed: u64 = std::env::var("HOPGATE_FAULT_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut cuts = [Cut::Cancel, Cut::Kill, Cut::FullDisk, Cut::FrozenForge];
    cuts.shuffle(&mut StdRng::seed_from_u64(seed));
    let chosen = match std::env::var("HOPGATE_FAULT_CUTS") {
        Err(_) => vec![cuts[stage as usize % cuts.len()]],
        Ok(wanted) if wanted == "all" => cuts.into(),
        Ok(wanted) => {
            cuts.into_iter().filter(|cut| format!("{cut:?}").eq_ignore_ascii_case(&wanted)).collect()
        }
    };
    assert!(!chosen.is_empty(), "HOPGATE_FAULT_CUTS is `all` or one of {cuts:?}");
    for cut in chosen {
        println!("{stage:?} is cut by {cut:?}, with seed {seed}");
        run(
            stage,
            cut,
            &mut StdRng::seed_from_u64(seed.wrapping_mul(24).wrapping_add(stage as u64 * 4 + cut as u64)),
        )
        .await;
    }
}

async fn run(stage: Stage, cut: Cut, random: &mut StdRng) {
    let mut scene = Scene::start(cut == Cut::FullDisk, random).await;
    if stage != Stage::SetUp && random.random() {
        println!("  in a thread that has a checkout, after the files have moved");
        scene.age().await;
    }
    let is_late = random.random();
    scene.holds.arm(stage, is_late);
    let work = format!(
        "echo one >one.txt; {}; head -c 200000 /dev/urandom >one.bin",
        scene.holds.command(Stage::Turn)
    );
    let (one, id) = (scene.gateway.agent("one"), scene.ask("one", &work).await);
    scene.holds.reached(stage).await;

    match cut {
        Cut::Cancel => {
            // A cancel may wait to learn whether it came too late, and the task may have ended before it.
            let mut cancel = Box::pin(one.cancel(&id));
            let mut is_answered = tokio::time::timeout(Duration::from_secs(2), &mut cancel).await.is_ok();
            if !is_answered && stage < Stage::Push {
                // Only a cancel that is stored is sure to come before the push.
                let is_stored = async || !scene.audited("control").await.is_empty();
                is_answered = tokio::select! {
                    _ = &mut cancel => true,
                    () = until("the cancel to be stored", is_stored) => false,
                };
            }
            scene.holds.release();
            if !is_answered {
                cancel.await.ok();
            }
        }
        Cut::Kill => {
            scene.gateway.kill().await;
            until("the gateway's children to end", async || !scene.holds.has_children()).await;
            scene.holds.release();
            scene.gateway.serve().await;
        }
        Cut::FullDisk => {
            let ballast =
                scene.disk.as_ref().unwrap().fill([0, 16 << 10, 150 << 10][random.random_range(0..3)]);
            scene.holds.release();
            until("the full disk to be felt, or the work to end", async || {
                let log = scene.gateway.log();
                log.contains("disk is full") || log.contains("No space left") || scene.is_over(&id).await
            })
            .await;
            drop(ballast);
        }
        Cut::FrozenForge => {
            scene.holds.freeze();
            scene.holds.release();
            assert_eq!(scene.gateway.agent("echo").send("meanwhile").await.answer(), "meanwhile");
            scene.holds.thaw(is_late).await;
        }
    }

    let task = one.settled(&id).await;
    println!("  the task is {} ({}): {}", task.state(), task.outcome(), task.status_text());
    if cut == Cut::Cancel && stage < Stage::Push {
        assert_eq!(task.state(), "canceled");
    }
    if cut == Cut::Kill && stage == Stage::Commit && scene.gateway.database.is_some() {
        // Files that are not committed are on one node's disk, so a shared ledger does not go on by itself.
        assert_eq!(task.outcome(), "interrupted");
    } else if cut == Cut::FrozenForge || (cut == Cut::Kill && stage >= Stage::Commit) {
        assert_eq!(task.state(), "completed");
    }
    verdict::all_agree_on_the_cut_task(&scene, &task, stage >= Stage::Push).await;
    verdict::the_next_tasks_work(&scene).await;
    assert!(scene.holds.turns() <= 1, "the turn ran twice");
}

#[tokio::test]
async fn set_up() {
    cut_at(Stage::SetUp).await;
}

#[tokio::test]
async fn checkout() {
    cut_at(Stage::Checkout).await;
}

#[tokio::test]
async fn turn() {
    cut_at(Stage::Turn).await;
}

#[tokio::test]
async fn commit() {
    cut_at(Stage::Commit).await;
}

#[tokio::test]
async fn push() {
    cut_at(Stage::Push).await;
}

#[tokio::test]
async fn pull_request() {
    cut_at(Stage::PullRequest).await;
}
