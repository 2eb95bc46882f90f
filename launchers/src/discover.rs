//! Finds the CLIs on `PATH`, for a gateway that has no config.

use std::env;

use crate::{AgentSpec, Launcher, Payer, agent::check_name};

/// A CLI that was found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Discovered {
    /// An agent of the launcher's name.
    pub spec: AgentSpec,
    /// Its own login, or the key in its vendor's usual variable.
    pub payer: Payer,
}

/// Every built-in CLI that is installed, in the order of the launch table.
pub fn discover() -> Vec<Discovered> {
    Launcher::built_in_names().into_iter().filter_map(find).collect()
}

fn find(name: &str) -> Option<Discovered> {
    let variable = |name: &String| env::var(name).ok().filter(|value| !value.trim().is_empty());
    let mut spec = AgentSpec::new(name, Launcher::built_in(name)?);
    let row = spec.row()?;
    which::which(&row.program).ok()?;

    let key = row.key_variables.iter().find_map(|name| Some((name.clone(), variable(name)?)));
    // A key that is meant for another endpoint must not go to the vendor's, even if that one is mistyped.
    let base_url = row.base_url_variable.as_ref().and_then(variable).map(|url| url.parse()).transpose();
    let model = row.model_variable.as_ref().and_then(variable);
    let wants_key = spec.payer() == Payer::Missing || row.login.as_ref().is_some_and(|login| login.key_first);
    if let (true, Some((name, key)), Ok(base_url)) = (wants_key, key, base_url) {
        spec.model = model.filter(|model| check_name("model", model).is_ok());
        spec.key_variable = Some(name);
        spec.api_key = Some(key.into());
        spec.base_url = base_url;
    }
    Some(Discovered { payer: spec.payer(), spec })
}
