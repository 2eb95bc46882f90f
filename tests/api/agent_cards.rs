//! What `hopgate-agent-cards` 0.1.0 exports.

use super::prelude::*;

async fn root() {
    use hopgate_agent_cards::v1::{Message, StreamResponse};
    use hopgate_agent_cards::{
        Binding, Card, EVENT_SIZE, EXTENSION_KEY, EXTENSION_URI, Endpoint, Method, Security, Signer,
        SigningError, Skill, TaskOptions, Version, split, v1, verify,
    };
    use jsonwebtoken::{DecodingKey, EncodingKey};

    implements!(Card: Debug + Clone + Default + Send + Sync);
    fields!(Card {
        name: String, description: String, version: String, url: String, skills: Vec<Skill>,
        security: Vec<Security>, scopes: Vec<(String, String)>, required_scopes: Vec<String>,
        extension: Map<String, Value>,
    });
    methods!(Card {
        render(&Card, Version, &Signer) -> Result<Value, SigningError>;
    });

    implements!(Skill: Debug + Clone + Send + Sync);
    fields!(Skill { id: String, description: String, tags: Vec<String> });
    methods!(Skill {
        new(String, String, Vec<String>) -> Skill;
    });

    implements!(Security: Debug + Clone + Send + Sync);
    variants!(Security {
        Bearer, ClientCredentials { token_url: String }, OpenId { name: String, discovery_url: String },
    });

    implements!(Binding: Debug + Copy + Eq + Send + Sync);
    variants!(Binding { JsonRpc, Rest });

    implements!(Endpoint: Debug + Clone + Eq + Send + Sync);
    fields!(Endpoint {
        url: String, binding: Binding, version: Version, tenant: Option<String>, streaming: bool,
    });
    methods!(Endpoint {
        new(&str, Binding, Version) -> Endpoint;
        of(&Value) -> Option<Endpoint>;
    });

    implements!(TaskOptions: Debug + Clone + Default + Eq + Serialize + DeserializeOwned + Send + Sync);
    fields!(TaskOptions {
        repo: Option<String>, issue: Option<u64>, git_ref: Option<String>, model: Option<String>,
        effort: Option<String>, skill: Option<String>, hop: Option<u64>, options: Option<Value>,
    });
    methods!(TaskOptions {
        of(&Message) -> Result<TaskOptions, serde_json::Error>;
        attach(&TaskOptions, &mut Message);
    });

    implements!(Version: Debug + Copy + Eq + Serialize + DeserializeOwned + Send + Sync);
    variants!(Version { V03, V1 });
    methods!(Version {
        parse(&str) -> Option<Version>;
        as_str(Version) -> &'static str;
    });

    implements!(Method: Debug + Copy + Eq + Send + Sync);
    all_variants!(Method {
        Send,
        Stream,
        GetTask,
        ListTasks,
        Cancel,
        Subscribe,
        CreatePush,
        GetPush,
        ListPush,
        DeletePush,
        ExtendedCard,
    });
    methods!(Method {
        parse(&str) -> Option<(Method, Version)>;
        name(Method, Version) -> Option<&'static str>;
        streams(Method) -> bool;
    });

    implements!(SigningError: StdError + From<serde_json::Error> + From<jsonwebtoken::errors::Error> +
        Send + Sync);
    variants!(SigningError { Json(serde_json::Error), Key(jsonwebtoken::errors::Error) });

    implements!(Signer: Clone + Send + Sync);
    methods!(Signer {
        new(EncodingKey, &str, &str) -> Signer;
        sign(&Signer, &Value) -> Result<Value, SigningError>;
    });

    functions! {
        verify(&Value, &DecodingKey) -> bool;
        split(StreamResponse) -> Vec<StreamResponse>;
    }

    let _: &str = EXTENSION_URI;
    let _: &str = EXTENSION_KEY;
    let _: usize = EVENT_SIZE;
}

async fn legacy_module() {
    use hopgate_agent_cards::Method;
    use hopgate_agent_cards::legacy::{
        downgrade_item, downgrade_params, downgrade_result, upgrade_params, upgrade_result,
    };

    functions! {
        downgrade_params(Value) -> Value;
        downgrade_result(Method, Value) -> Value;
        downgrade_item(Value, bool) -> Value;
        upgrade_params(Method, Value) -> Value;
        upgrade_result(Method, Value) -> Value;
    }
}
