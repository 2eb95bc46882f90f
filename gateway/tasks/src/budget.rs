//! Books what turns use, and checks it against the caps of their chain, client and agent.
//!
//! Invariant: a cap in dollars counts every turn that is known to have called a model. A turn that ends with no
//! cost counts at an estimate, which has accounts of its own so that it is never shown as spend.

use hopgate_ledger::{Budget, Spent, Task, Tx};

use crate::{error::Result, rules::Rules, settings::Prices};

/// A day on the ledger's clock. Daily budgets begin anew at midnight UTC.
pub const DAY: i64 = 24 * 60 * 60 * 1000;
/// For tokens that nothing prices. They are high, since a cap should stop too early rather than too late.
const ESTIMATED_PRICES: Prices = Prices { input: 10.0, cached: Some(1.0), output: 50.0 };
/// In US dollars, for a turn that was cut short before it showed any usage.
const ESTIMATED_TURN: f64 = 1.0;
/// In US dollars. A turn that reports more is not believed, as such a figure would swamp or overflow every sum.
const DEAREST_TURN: f64 = 1e6;

/// When a budget is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// Nothing may start once a cap is reached.
    BeforeTurn,
    /// A turn goes on until it has passed a cap.
    DuringTurn,
}

/// What a turn has used so far, as its CLI reports it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    /// All input, with what came from a cache.
    pub input_tokens: u64,
    /// The part of the input that came from a cache.
    pub cached_tokens: u64,
    /// Output.
    pub output_tokens: u64,
    /// In US dollars, if the CLI knows.
    pub cost_usd: Option<f64>,
}

struct Account {
    name: String,
    day: i64,
    budget: Budget,
}

fn accounts(rules: &Rules, tx: &Tx, task: &Task) -> [Account; 3] {
    let (caller, day) = (&task.terms.caller, tx.now() / DAY);
    let agent_budget = rules.agent(&task.worker).map(|agent| agent.budget).unwrap_or_default();
    [
        Account { name: format!("chain {}", task.chain), day: 0, budget: rules.limits.chain_budget },
        Account { name: format!("client {}", caller.client), day, budget: caller.budget },
        Account { name: format!("agent {}", task.worker), day, budget: agent_budget },
    ]
}

/// Adds to a task and its accounts. The caller stores the task.
pub fn book(rules: &Rules, tx: &mut Tx, task: &mut Task, more: &Spent) -> Result<()> {
    task.spent.turns += more.turns;
    add_usage(&mut task.spent, more);
    accounts(rules, tx, task)
        .iter()
        .try_for_each(|account| Ok(tx.add_spend(&account.name, account.day, more)?))
}

fn add_usage(spent: &mut Spent, more: &Spent) {
    spent.input_tokens = spent.input_tokens.saturating_add(more.input_tokens);
    spent.cached_tokens = spent.cached_tokens.saturating_add(more.cached_tokens);
    spent.output_tokens = spent.output_tokens.saturating_add(more.output_tokens);
    spent.cost_usd = more.cost_usd.map(|cost| cost + spent.cost_usd.unwrap_or(0.0)).or(spent.cost_usd);
}

/// Gives a workflow's task that is ending the sum of its steps. No account is charged, as each step has been.
pub(crate) fn sum_steps(rules: &Rules, tx: &Tx, task: &mut Task) -> Result<()> {
    if !rules.is_workflow(&task.worker) {
        return Ok(());
    }
    let (steps, sum) = (tx.spent_by_steps(task)?, &mut task.spent);
    for (step, is_running) in steps.iter().filter(|(step, _)| step.turns > 0) {
        add_usage(sum, step);
        sum.steps += 1;
        sum.is_partial |=
            *is_running || step.is_partial || step.cost_usd.is_none() || step.estimated_usd.is_some();
    }
    // Or 0.1 and 0.2 would show as 0.30000000000000004.
    sum.cost_usd = sum.cost_usd.map(|cost| (cost * 1e9).round() / 1e9);
    Ok(())
}

fn estimates_of(account: &str) -> String {
    format!("estimated {account}")
}

/// The part of a task's estimate that its accounts have been charged.
fn charged(tx: &Tx, task: &Task) -> Result<f64> {
    Ok(tx.total(&estimates_of(&format!("task {}", task.id)), 0)?.cost_usd)
}

/// What a turn counts as if it ends now. `cut_short` is whether it has called a model and not come to its end.
pub fn estimate(booked: &Spent, prices: Option<Prices>, cut_short: bool) -> f64 {
    let is_free = prices.is_some_and(|prices| prices.input == 0.0 && prices.output == 0.0);
    match (booked.cost_usd, booked.input_tokens, booked.output_tokens) {
        (Some(cost), 0, 0) if cost > 0.0 => 0.0,
        (_, 0, 0) if cut_short && !is_free => ESTIMATED_TURN,
        (Some(_), ..) => 0.0,
        (None, input, output) => price(ESTIMATED_PRICES, input, booked.cached_tokens, output),
    }
}

/// Keeps the running turn's estimate on its task, where it outlasts a crash. The caller stores the task.
pub fn set_estimate(rules: &Rules, tx: &Tx, task: &mut Task, estimate: f64) -> Result<()> {
    // With no cap in dollars too, so that a report does not take the other turns' cost for the whole.
    task.next.unpriced.retain(|turn| *turn != task.spent.turns);
    task.next.unpriced.extend((estimate > 0.0).then_some(task.spent.turns));
    if accounts(rules, tx, task).iter().any(|account| account.budget.cost_usd.is_some()) {
        task.spent.estimated_usd = Some(charged(tx, task)? + estimate).filter(|sum| *sum > 0.0);
    }
    Ok(())
}

/// Charges the estimate of a turn that is over, as its cost can no longer come. Harmless to repeat.
pub fn close_turn(rules: &Rules, tx: &mut Tx, task: &Task) -> Result<()> {
    let Some(estimate) = task.spent.estimated_usd else { return Ok(()) };
    let more = Spent::cost(estimate - charged(tx, task)?);
    tx.add_spend(&estimates_of(&format!("task {}", task.id)), 0, &more)?;
    accounts(rules, tx, task)
        .iter()
        .try_for_each(|account| Ok(tx.add_spend(&estimates_of(&account.name), account.day, &more)?))
}

/// A task's last note, with a word on what could not be priced.
pub(crate) fn with_estimate(task: &Task, note: &str) -> String {
    let Some(estimate) = task.spent.estimated_usd else { return note.to_owned() };
    let remark = format!(
        "Its cost is unknown and could not be priced, so budgets count an estimate of USD {estimate:.4}. Set the \
         `prices` of `{}` to count its tokens exactly.",
        task.worker
    );
    format!("{note}\n\n{remark}").trim_start().to_owned()
}

/// The first cap that stops this task, in words.
pub fn exceeded(rules: &Rules, tx: &Tx, task: &Task, check: Check) -> Result<Option<String>> {
    for Account { name, day, budget } in accounts(rules, tx, task) {
        if budget == Budget::default() {
            continue;
        }
        let total = tx.total(&name, day)?;
        let estimated = tx.total(&estimates_of(&name), day)?.cost_usd;
        let dollars = if estimated > 0.0 {
            "US dollars, with estimates for turns of unknown cost"
        } else {
            "US dollars"
        };
        let caps = [
            ("turns", total.turns as f64, budget.turns.map(|cap| cap as f64)),
            ("tokens", total.tokens as f64, budget.tokens.map(|cap| cap as f64)),
            (dollars, total.cost_usd + estimated, budget.cost_usd),
        ];
        for (unit, used, cap) in caps {
            let Some(cap) = cap.filter(|cap| used > *cap || (used == *cap && check == Check::BeforeTurn))
            else {
                continue;
            };
            let used = (used * 10_000.0).round() / 10_000.0;
            let remedy = if day == 0 { "Send a new request" } else { "Wait for midnight UTC" };
            return Ok(Some(format!(
                "The budget of {name} is used up: {used} of {cap} {unit}. {remedy}, or raise the budget."
            )));
        }
    }
    Ok(None)
}

fn price(prices: Prices, input: u64, cached: u64, output: u64) -> f64 {
    let cached = cached.min(input);
    let input =
        (input - cached) as f64 * prices.input + cached as f64 * prices.cached.unwrap_or(prices.input);
    (input + output as f64 * prices.output) / 1e6
}

/// What a turn has used since its last report, with a cost from `prices` where the CLI gives none.
pub fn growth(booked: &mut Spent, usage: &Usage, prices: Option<Prices>) -> Spent {
    let priced =
        prices.map(|prices| price(prices, usage.input_tokens, usage.cached_tokens, usage.output_tokens));
    // A CLI that does not know its model's price reports zero.
    let cost = usage.cost_usd.filter(|cost| *cost > 0.0 && *cost <= DEAREST_TURN).or(priced);
    let grow = |booked: &mut u64, reported: u64| {
        let more = reported.saturating_sub(*booked);
        *booked += more;
        more
    };
    let more = Spent::tokens(
        grow(&mut booked.input_tokens, usage.input_tokens),
        grow(&mut booked.cached_tokens, usage.cached_tokens),
        grow(&mut booked.output_tokens, usage.output_tokens),
        cost.map(|cost| cost - booked.cost_usd.unwrap_or(0.0)),
    );
    booked.cost_usd = cost.or(booked.cost_usd);
    more
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(input: u64, cached: u64, output: u64, cost: Option<f64>) -> Usage {
        Usage { input_tokens: input, cached_tokens: cached, output_tokens: output, cost_usd: cost }
    }

    #[test]
    fn a_missing_cost_is_priced_or_unknown_and_never_zero() {
        let prices = Prices { input: 2.0, cached: Some(0.5), output: 10.0 };
        let cost = |reported, prices| {
            growth(&mut Spent::default(), &usage(3_000_000, 2_000_000, 100_000, reported), prices).cost_usd
        };
        assert_eq!(cost(None, Some(prices)), Some(4.0));
        assert_eq!(cost(Some(1.5), Some(prices)), Some(1.5));
        assert_eq!(cost(None, None), None);
        for absurd in [0.0, -1.0, 1e308, f64::INFINITY, f64::NAN] {
            assert_eq!((cost(Some(absurd), None), cost(Some(absurd), Some(prices))), (None, Some(4.0)));
        }
    }

    #[test]
    fn a_later_report_books_only_the_difference() {
        let mut booked = Spent::default();
        growth(&mut booked, &usage(100, 0, 10, Some(0.25)), None);
        let more = growth(&mut booked, &usage(250, 0, 10, Some(1.0)), None);
        assert_eq!((more.input_tokens, more.output_tokens, more.cost_usd), (150, 0, Some(0.75)));
    }
}
