//! Chooses the model for a CLI that has a key and no `model`, so that it fits the server.

use std::collections::BTreeSet;

use http_body_util::{BodyExt, Limited};
use serde_json::Value;
use url::Url;

use crate::{AgentSpec, Payer, endpoint::Endpoint, readers::Fields, table::plan::Values};

/// Bytes of a server's list of models. A longer one is not read.
const MAX_LIST: usize = 8 << 20;

impl AgentSpec {
    /// The model that a turn asks for unless its request names one. `None` leaves the choice to the CLI.
    pub fn usual_model(&self) -> Option<&str> {
        let is_keyed = matches!(self.payer(), Payer::Key | Payer::Variable(_) | Payer::Nobody);
        self.model.as_deref().or(self.default_model().filter(|_| is_keyed))
    }

    /// The model that its turns would ask for by default, if the server lists its models and not that one.
    pub async fn unlisted_default_model(&self) -> Option<&str> {
        let model = self.usual_model().filter(|_| self.model.is_none())?;
        let endpoint = Endpoint::of(self)?;
        let answer = endpoint.send(endpoint.list_models(None)?, drop).await.ok()?;
        let body = Limited::new(reqwest::Body::from(answer), MAX_LIST).collect().await.ok()?;
        let list: Value = serde_json::from_slice(&body.to_bytes()).ok()?;
        let names = BTreeSet::from_iter(list.items("/data").iter().filter_map(|model| model.text("/id")));
        (!names.is_empty() && !names.contains(model)).then_some(model)
    }

    /// Sets `{model}` and `{provider}`. `asked` is the turn's own model.
    pub(crate) fn choose_model(&self, asked: Option<&str>, is_keyed: bool, values: &mut Values) {
        let model = asked.or(self.model.as_deref()).or(self.default_model().filter(|_| is_keyed));
        let mut prefixes = self.row().into_iter().flat_map(|row| &row.openai_models);
        let is_openai = self.has_usual_server()
            || prefixes.any(|prefix| model.is_some_and(|model| model.starts_with(prefix)));
        values.set("model", model);
        values.set("provider", Some(if is_openai { "openai" } else { "hopgate" }));
        values.flag("openai", is_openai);
    }

    fn default_model(&self) -> Option<&str> {
        let row = self.row()?;
        let elsewhere = row.default_model_elsewhere.as_deref().filter(|_| !self.has_usual_server());
        elsewhere.or(row.default_model.as_deref())
    }

    fn has_usual_server(&self) -> bool {
        let usual = self.row().and_then(|row| row.base_url.as_ref()).and_then(Url::host);
        self.base_url.as_ref().is_none_or(|url| url.host() == usual)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Launcher, table::plan::Plan};

    const LOCAL: Option<&str> = Some("http://127.0.0.1:11434");

    fn plan(cli: &str, server: Option<&str>, model: Option<&str>) -> Plan {
        let mut agent = AgentSpec::new("a", Launcher::built_in(cli).unwrap());
        agent.base_url = server.map(|url| url.parse().unwrap());
        let mut values = Values::default();
        values.set("api_key", Some("dummy"));
        agent.choose_model(model, true, &mut values);
        agent.row().unwrap().plan(&values).unwrap()
    }

    #[test]
    fn openai_is_not_asked_for_a_qwen_model() {
        let model = |server| plan("qwen", server, None).env["OPENAI_MODEL"].clone();
        assert_eq!([model(None), model(Some("https://api.openai.com"))], ["gpt-4.1"; 2]);
        assert_eq!(model(LOCAL), "qwen3-coder-plus");
    }

    #[test]
    fn opencode_calls_openai_by_its_own_provider_and_always_has_a_limit() {
        for (server, model, provider) in
            [(None, "gpt-4.1", "openai"), (LOCAL, "gpt-5.2", "openai"), (LOCAL, "llama3.2", "hopgate")]
        {
            let plan = plan("opencode", server, Some(model));
            let config: Value = serde_json::from_str(&plan.files[".config/opencode/opencode.json"]).unwrap();
            let entry = &config["provider"][provider];
            assert!(plan.args.contains(&format!("--model={provider}/{model}")), "{plan:?}");
            assert_eq!(entry["npm"].is_null(), provider == "openai");
            assert_eq!(entry["models"][model]["limit"]["context"], 128_000);
        }
    }
}
