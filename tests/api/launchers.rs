//! What `hopgate-launchers` 0.1.0 exports.

use super::prelude::*;

async fn root() {
    use futures::stream::BoxStream;
    use hopgate_launchers::address::HostList;
    use hopgate_launchers::workspace::GitError;
    use hopgate_launchers::{
        Action, AgentSpec, Discovered, Ending, Event, Events, Failure, FailureKind, Host, Launcher,
        LauncherSpec, Limits, Needs, Payer, Remark, Runner, Sandbox, Session, SpecError, Tool, ToolCall,
        ToolReply, ToolState, Trial, Turn, Usage, Verdict, discover, has_cgroups, probe_sandbox,
        run_helper_if_asked,
    };
    use schemars::JsonSchema;
    use tokio_util::sync::CancellationToken;

    implements!(AgentSpec: Debug + Clone + Send + Sync);
    fields!(AgentSpec {
        name: String, launcher: Launcher, program: Option<PathBuf>, model: Option<String>,
        effort: Option<String>, api_key: Option<SecretString>, base_url: Option<Url>,
        login: Option<PathBuf>, allow_hosts: HostList, read_paths: Vec<PathBuf>, hidden: Vec<PathBuf>,
        env: BTreeMap<String, String>, sandbox: Sandbox, limits: Limits,
    });
    methods!(AgentSpec {
        new(&str, Launcher) -> AgentSpec;
        runner(&AgentSpec) -> Result<Arc<dyn Runner>, SpecError>;
        is_sandboxed(&AgentSpec) -> bool;
        payer(&AgentSpec) -> Payer;
        try_model(&AgentSpec).await -> Result<bool, Failure>;
        try_program(&AgentSpec).await -> Result<Option<Trial>, Failure>;
    });

    implements!(Limits: Debug + Copy + Eq + Default + Send + Sync);
    fields!(Limits {
        turn_timeout: Option<Duration>, idle_timeout: Option<Duration>, output_size: u64, line_size: u64,
        memory: Option<u64>, processes: Option<u64>,
    });

    implements!(SpecError: StdError + Send + Sync);
    variants!(SpecError {
        Launcher { name: String, problem: String }, Agent { name: String, problem: String },
    });

    implements!(Payer: Debug + Clone + Eq + Display + Send + Sync);
    variants!(Payer { Key, Variable(String), Login(PathBuf), Environment(String), Nobody, Missing });

    implements!(Trial: Debug + Clone + Send + Sync);
    fields!(Trial { program: PathBuf, version: Option<String>, tested_version: Option<String> });

    implements!(Discovered: Debug + Clone + Send + Sync);
    fields!(Discovered { spec: AgentSpec, payer: Payer });

    implements!(Event: Debug + Clone + PartialEq + Send + Sync);
    variants!(Event {
        Text(String), ToolCall(ToolCall), Usage(Usage), Session(Session), Note(String), Refused(String),
        Result(Ending),
    });

    implements!(ToolCall: Debug + Clone + Default + Eq + Send + Sync);
    fields!(ToolCall { id: String, name: String, input: String, output: String, state: ToolState });

    implements!(ToolState: Debug + Copy + Default + Eq + Send + Sync);
    variants!(ToolState { Started, Done, Failed });

    implements!(Usage: Debug + Copy + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Usage { input_tokens: u64, cached_tokens: u64, output_tokens: u64, cost_usd: Option<f64> });

    implements!(Session: Debug + Clone + Default + PartialEq + Serialize + DeserializeOwned + Send +
        Sync);
    fields!(Session { id: String, used: Usage, waiting_task: Option<String> });

    implements!(Ending: Debug + Clone + PartialEq + Send + Sync);
    variants!(Ending { Done, Question(String), Canceled, SessionGone, Failed(Failure) });

    implements!(Failure: Debug + Clone + PartialEq + From<GitError> + Send + Sync);
    fields!(Failure { kind: FailureKind, reason: String, remedy: String, resets_in: Option<Duration> });
    methods!(Failure {
        new(FailureKind, &str, &str) -> Failure;
    });

    implements!(FailureKind: Debug + Copy + Eq + Send + Sync);
    variants!(FailureKind { Error, Login, Quota, Timeout, Limit, Sandbox });

    implements!(Action: Debug + Clone + Eq + Send + Sync);
    variants!(Action { Egress { host: String, port: u16 }, Command { command: String } });

    implements!(Verdict: Debug + Clone + Eq + Send + Sync);
    all_variants!(Verdict { Allow, Deny(String) });

    implements!(Tool: Debug + Clone + Send + Sync);
    fields!(Tool { name: String, description: String, schema: Map<String, Value> });
    methods!(Tool {
        new(String, String, Map<String, Value>) -> Tool;
    });

    implements!(Needs: Debug + Copy + Default + Send + Sync);
    fields!(Needs { briefing: bool, history: bool, folders: bool, remote: bool });

    implements!(Turn: Debug + Clone + Default + Send + Sync);
    fields!(Turn {
        task: String, message_id: Option<String>, request: String, briefing: String,
        history: Vec<Remark>, session: Option<Session>, model: Option<String>, effort: Option<String>,
        read_only: bool, hop: u32, traceparent: Option<String>, home: PathBuf, workspace: PathBuf,
        input: Option<PathBuf>, output: Option<PathBuf>, read_paths: Vec<PathBuf>,
        cancel: CancellationToken,
    });

    implements!(Remark: Debug + Clone + Eq + Send + Sync);
    fields!(Remark { author: String, own: bool, text: String });
    methods!(Remark {
        new(String, bool, String) -> Remark;
    });

    implements!(Sandbox: Debug + Copy + Default + Eq + DeserializeOwned + Send + Sync);
    all_variants!(Sandbox { On, Off });

    implements!(LauncherSpec: Debug + Clone + DeserializeOwned + JsonSchema + Send + Sync);

    implements!(Launcher: Debug + Clone + Send + Sync);
    methods!(Launcher {
        custom(&str, &LauncherSpec, &Path) -> Result<Launcher, SpecError>;
        built_in(&str) -> Option<Launcher>;
        built_in_names() -> Vec<&'static str>;
        name(&Launcher) -> &str;
        is_untested(&Launcher) -> bool;
        title(&Launcher) -> &str;
    });

    functions! {
        probe_sandbox().await -> Result<(), Failure>;
        discover() -> Vec<Discovered>;
        run_helper_if_asked();
        has_cgroups() -> bool;
    }

    let _: BoxStream<'static, Event> = any::<Events>();
    let _: Result<String, String> = any::<ToolReply>();

    struct Own;
    #[async_trait::async_trait]
    impl Host for Own {
        async fn decide(&self, _: Action) -> Verdict {
            any()
        }
    }
    impl Runner for Own {
        fn needs(&self) -> Needs {
            any()
        }
        fn run(&self, _: Turn, _: Arc<dyn Host>) -> Events {
            any()
        }
    }
    methods!(dyn Host {
        decides_commands(&Own) -> bool;
        tools(&Own).await -> Vec<Tool>;
        call_tool(&Own, &str, Map<String, Value>).await -> ToolReply;
    });
    methods!(dyn Runner {
        is_installed(&Own) -> bool;
    });
}

async fn address_module() {
    use hopgate_launchers::address::{BadPattern, HostList, Refusal};

    implements!(HostList: Debug + Clone + Default + Eq + DeserializeOwned + TryFrom<Vec<String>> + Send
        + Sync);
    methods!(HostList {
        parse(Vec<&str>) -> Result<HostList, BadPattern>;
        check_url(&HostList, &Url).await -> Result<(), Refusal>;
        resolver(&HostList) -> Arc<dyn reqwest::dns::Resolve>;
    });

    implements!(BadPattern: StdError + Send + Sync);

    implements!(Refusal: StdError + Send + Sync);
    variants!(Refusal { Private(String), Unresolved(String) });
}

async fn remote_module() {
    use hopgate_agent_cards::v1::{Artifact, Message, Part, Task, TaskStatus};
    use hopgate_agent_cards::{Endpoint, TaskOptions};
    use hopgate_launchers::Runner;
    use hopgate_launchers::remote::{
        Client, Connection, Credentials, Follower, OAuthClient, Progress, Remote, RemoteError,
        RemoteSettings, text_of,
    };
    use reqwest::{Method, RequestBuilder, Response};

    implements!(Client: Debug + Clone + Send + Sync);
    methods!(Client {
        new(Connection, Endpoint) -> Client;
        discover(Connection, &Url).await -> Result<Client, RemoteError>;
        task(&Client, &str).await -> Result<Task, RemoteError>;
        cancel(&Client, &str).await -> Result<Task, RemoteError>;
    });

    implements!(RemoteError: StdError + From<reqwest::Error> + From<serde_json::Error> + Send + Sync);
    variants!(RemoteError {
        Unreachable(String), Token(String), Refused { status: u16, code: Option<i32>, message: String },
        Invalid(String), File(String),
    });

    implements!(Credentials: Debug + Clone + Default + Send + Sync);
    variants!(Credentials { None, Token(SecretString), OAuth(Box<OAuthClient>) });

    implements!(OAuthClient: Debug + Clone + Send + Sync);
    fields!(OAuthClient {
        token_url: Url, id: String, secret: SecretString, scopes: Vec<String>,
        parameters: Vec<(String, String)>,
    });
    methods!(OAuthClient {
        new(Url, String, SecretString) -> OAuthClient;
    });

    implements!(Connection: Debug + Clone + Send + Sync);
    methods!(Connection {
        new(&Url, Credentials) -> Result<Connection, RemoteError>;
        request(&Connection, Method, Url) -> RequestBuilder;
        send(&Connection, RequestBuilder).await -> Result<Response, RemoteError>;
        json(&Connection, RequestBuilder).await -> Result<Value, RemoteError>;
    });

    implements!(Progress: Debug + Clone + PartialEq + Send + Sync);
    variants!(Progress { Text(String), Attachment(Artifact, bool), Status(TaskStatus) });

    implements!(Follower: Send);
    methods!(Follower {
        send(Client, Message).await -> Result<Follower, RemoteError>;
        watch(Client, &str).await -> Result<Follower, RemoteError>;
        task(&Follower) -> Option<&Task>;
        next(&mut Follower).await -> Result<Progress, RemoteError>;
    });

    implements!(RemoteSettings: Debug + Clone + Send + Sync);
    fields!(RemoteSettings {
        url: Url, credentials: Credentials, briefing: bool, options: TaskOptions,
        turn_timeout: Option<Duration>, idle_timeout: Option<Duration>, output_size: u64,
    });
    methods!(RemoteSettings {
        new(Url) -> RemoteSettings;
    });

    implements!(Remote: Debug + Clone + Runner + Send + Sync);
    methods!(Remote {
        new(RemoteSettings) -> Result<Remote, RemoteError>;
    });

    functions! {
        text_of(&[Part]) -> String;
    }
}

async fn workspace_module() {
    use hopgate_launchers::workspace::{
        Author, Branch, Change, Checkout, Followed, GitError, Landed, Mirror, Remote, Upstream,
    };
    use hopgate_launchers::{Failure, Sandbox};

    implements!(Branch: Debug + Clone + Send + Sync);
    methods!(Branch {
        at(&Path) -> Branch;
        exists(&Branch).await -> Result<bool, GitError>;
        start(&Branch, &Mirror, &str, &str).await -> Result<(), GitError>;
        head(&Branch).await -> Result<String, GitError>;
        first(&Branch).await -> Result<String, GitError>;
        base(&Branch).await -> Result<String, GitError>;
        follow(&Branch, &Mirror, Option<&str>, &Author).await -> Result<Followed, GitError>;
        landed(&Branch, &str).await -> Result<Option<Landed>, GitError>;
        land(&Branch, &str, Change, &Author, &str).await -> Result<Landed, GitError>;
        patch(&Branch, &str, &str).await -> Result<Vec<u8>, GitError>;
        unpublished_paths(&Branch, &str).await -> Result<Vec<String>, GitError>;
        contains(&Branch, &str, &str).await -> Result<bool, GitError>;
        is_published(&Branch, &str).await -> Result<bool, GitError>;
        publish(&Branch, &Remote, &str, &str).await -> Result<(), GitError>;
        push(&Branch, &Remote, &str, &str).await -> Result<(), GitError>;
        restart(&Branch, &str, &str).await -> Result<(), GitError>;
        take_up(&Branch, &Path, &str, bool).await -> Result<bool, GitError>;
        against_base(&Branch, &str).await -> Result<(String, String), GitError>;
        refs(&Branch).await -> Result<Option<String>, GitError>;
        pack(&Branch).await -> Result<Vec<u8>, GitError>;
        restore(&Branch, &Mirror, &str, Vec<u8>).await -> Result<(), GitError>;
    });

    implements!(Landed: Debug + Clone + Eq + Send + Sync);
    fields!(Landed { commit: String, aside: bool });

    implements!(Followed: Debug + Copy + Eq + Send + Sync);
    variants!(Followed { Yes, Conflict });

    implements!(Author: Debug + Clone + Send + Sync);
    fields!(Author { name: String, email: String });
    methods!(Author {
        new(&str, &str) -> Author;
    });

    implements!(Change: Debug + Send + Sync);

    implements!(Checkout: Debug + Clone + Send + Sync);
    methods!(Checkout {
        at(&Path, Sandbox) -> Checkout;
        update(&Checkout, &Branch).await -> Result<bool, GitError>;
        reset(&Checkout, &Branch).await -> Result<(), GitError>;
        change(&Checkout).await -> Result<(Option<Change>, Vec<String>), GitError>;
    });

    implements!(GitError: Clone + StdError + From<std::io::Error> + Send + Sync);
    variants!(GitError {
        Unreachable(String), Moved, Refused(String), UnknownRef(String), Empty, TooLarge(usize),
        Sandbox(Failure), Failed(String),
    });

    implements!(Remote: Debug + Clone + Send + Sync);
    fields!(Remote { url: String, token: Option<SecretString> });
    methods!(Remote {
        new(&str, Option<SecretString>) -> Remote;
    });

    implements!(Mirror: Debug + Clone + Send + Sync);
    methods!(Mirror {
        at(&Path) -> Mirror;
        fetch(&Mirror, &Remote, Option<&str>).await -> Result<(), GitError>;
        default_branch(&Mirror, &Remote).await -> Result<String, GitError>;
        resolve(&Mirror, &str).await -> Result<Option<String>, GitError>;
    });

    implements!(Upstream: Debug + Clone + Send + Sync);
    fields!(Upstream { written: String, remote: Remote });
    methods!(Upstream {
        of(&Path).await -> Result<Option<Upstream>, GitError>;
    });
}
