//! Finds what a config allows but probably does not mean.

use super::resolved::Config;

impl Config {
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.cautions.clone();
        warnings.extend(unpriced(self));
        if !self.listen.ip().is_loopback()
            && self.public_url.as_ref().is_none_or(|url| url.0.scheme() != "https")
        {
            warnings.push(format!(
                "{} is reachable beyond this machine, and tokens would travel unencrypted; \
                 put a proxy that ends TLS in front, and set `public_url` to its https address",
                self.listen
            ));
        }
        if self.agents.is_empty() {
            warnings.push(
                "the config lists no agents, so none is published; add an `[agents.NAME]` table".into(),
            );
        }
        let bare = self.agents.iter().filter(|agent| agent.unsandboxed());
        warnings.extend(bare.map(|agent| {
            format!("the sandbox is off for `{}`: it can read and change all that this user can", agent.name)
        }));
        warnings
    }
}

/// A warning for each agent that is under a `cost_usd` budget and has no `prices`.
fn unpriced(config: &Config) -> Vec<String> {
    let settings = &config.settings;
    let callers = config
        .clients
        .iter()
        .map(|client| &client.caller)
        .chain(settings.all_forges().map(|forge| &forge.caller));
    let capped: Vec<_> =
        callers.chain(&settings.trigger_caller).filter(|caller| caller.budget.cost_usd.is_some()).collect();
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
