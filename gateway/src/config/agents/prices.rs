//! Finds the agents whose turns a budget in dollars can only estimate.

use crate::config::Config;

/// A warning for each agent that is under a `cost_usd` budget and has no `prices`.
pub(in crate::config) fn unpriced(config: &Config) -> Vec<String> {
    let settings = &config.settings;
    let callers = config
        .clients
        .iter()
        .map(|client| &client.caller)
        .chain(settings.forge.iter().map(|forge| &forge.caller));
    let capped: Vec<_> = callers.filter(|caller| caller.budget.cost_usd.is_some()).collect();
    let mut warnings = Vec::new();
    for agent in settings.agents.iter().filter(|agent| agent.prices.is_none()) {
        let name = &agent.name;
        let is_capped = agent.budget.cost_usd.or(settings.limits.chain_budget.cost_usd).is_some()
            || capped.iter().any(|caller| hopgate_dispatch::may_use_agent(caller, name));
        let gap = match config.agents.iter().find(|other| other.name == *name).map(|agent| &*agent.launcher) {
            _ if !is_capped => continue,
            None | Some("echo") => continue,
            Some("claude") => {
                "reports no cost for a turn that times out, is canceled or is otherwise cut short"
            }
            Some(_) => "may report no cost",
        };
        warnings.push(format!(
            "`{name}` {gap}, so a `cost_usd` budget counts such a turn at a high estimate; set its `prices`"
        ));
    }
    warnings
}
