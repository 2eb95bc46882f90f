//! Prometheus metrics. Counters belong to the process; the gauges are read from the ledger at each scrape.
//!
//! Labels hold only configured names and fixed words, so no caller can make the series grow.

use std::sync::{LazyLock, atomic::AtomicU64};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use hopgate_ledger::{Outcome, Spent, State, Task, Tx};
use hopgate_tasks::{Change, Error, Result, TaskObserver};

type Labels = Vec<(&'static str, String)>;

struct Totals {
    tasks: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
    tokens: Family<Labels, Counter>,
    dollars: Family<Labels, Counter<f64, AtomicU64>>,
}

static TOTALS: LazyLock<Totals> = LazyLock::new(|| Totals {
    tasks: Family::default(),
    seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.25, 4.0, 9))),
    tokens: Family::default(),
    dollars: Family::default(),
});

fn labels(agent: &str, more: Option<(&'static str, &str)>) -> Labels {
    [("agent", agent)].into_iter().chain(more).map(|(name, value)| (name, value.to_owned())).collect()
}

/// Counts each task that has ended, once its commit is on disk.
pub(crate) struct Observer;

impl TaskObserver for Observer {
    fn changed(&self, tx: &mut Tx, task: &Task, change: Change) -> Result<()> {
        if let (Change::Settled, Some(outcome)) = (change, task.outcome) {
            let (agent, spent, millis) = (task.worker.clone(), task.spent, task.updated_at - task.created_at);
            tx.after_commit(move |committed| {
                if committed {
                    count(&agent, outcome, spent, millis)
                }
            });
        }
        Ok(())
    }
}

fn count(agent: &str, outcome: Outcome, spent: Spent, millis: i64) {
    TOTALS.tasks.get_or_create(&labels(agent, Some(("outcome", outcome.into())))).inc();
    TOTALS.seconds.get_or_create(&labels(agent, None)).observe(millis.max(0) as f64 / 1000.0);
    // A workflow's steps have been counted under their own agents.
    if spent.steps > 0 {
        return;
    }
    for (kind, count) in [("input", spent.input_tokens), ("output", spent.output_tokens)] {
        if count > 0 {
            TOTALS.tokens.get_or_create(&labels(agent, Some(("kind", kind)))).inc_by(count);
        }
    }
    if let Some(cost) = spent.cost_usd {
        TOTALS.dollars.get_or_create(&labels(agent, None)).inc_by(cost);
    }
}

/// All metrics, in the OpenMetrics text format.
pub(crate) fn encode(open_tasks: &[Task], undelivered: usize, paused: bool) -> Result<String> {
    let open = Family::<Labels, Gauge>::default();
    for task in open_tasks {
        open.get_or_create(&labels(&task.worker, Some(("state", <State as Into<&str>>::into(task.state)))))
            .inc();
    }
    let gauge = |value: usize| {
        let gauge: Gauge = Gauge::default();
        gauge.set(value.try_into().unwrap_or(i64::MAX));
        gauge
    };
    let mut registry = Registry::with_prefix("hopgate");
    registry.register("tasks", "Tasks that have ended", TOTALS.tasks.clone());
    registry.register("task_duration_seconds", "From a task's admission to its end", TOTALS.seconds.clone());
    registry.register("tokens", "Tokens used by tasks that have ended", TOTALS.tokens.clone());
    registry.register("cost_usd", "The known cost of tasks that have ended", TOTALS.dollars.clone());
    registry.register("open_tasks", "Tasks that have not ended", open);
    registry.register(
        "undelivered",
        "Comments and notifications whose delivery has failed",
        gauge(undelivered),
    );
    registry.register("paused", "Whether the kill switch is on", gauge(paused.into()));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| Error::Unavailable(error.to_string()))?;
    Ok(text)
}
