//! What `hopgate-dispatch` 0.1.0 exports.

use super::prelude::*;

async fn root() {
    use futures::stream::BoxStream;
    use hopgate_dispatch::{
        Agent, Answer, Approval, Asked, AuditEntry, AuditReport, Budget, Caller, CallerKind, Cleanup,
        Dispatcher, Door, EmbeddingSource, Error, Event, File, Finding, ForgeCheck, ForgeSettings, Hops,
        IndexProgress, Letter, Limits, McpServer, MemoryAnswer, MemoryEntry, MemoryScope, MemorySettings,
        NodeSettings, Outcome, Page, Policy, Prices, PushConfig, Pusher, Request, Scope, Settings, Skill,
        Snapshot, Spent, StartError, State, Status, Task, TaskFilter, Thread, ToolCall, ToolState,
        Undelivered, Update, Updates, View, Workflow, WorkflowKind, back_up, check_forge, copy_ledger,
        may_use_agent, may_use_skill,
    };
    use hopgate_launchers::{AgentSpec, Runner};
    use hopgate_ledger::memory::{Fact, Note};
    use hopgate_workflows::{Graph, LoopSettings};
    use std::net::SocketAddr;

    type Result<T, E = Error> = std::result::Result<T, E>;

    implements!(Hops: Debug + Send + Sync);
    fields!(Hops { thread: Thread, cap: u32, tasks: Vec<Task> });

    implements!(AuditReport: Debug + Default + Serialize + Send + Sync);
    fields!(AuditReport { threads: u64, entries: u64, findings: Vec<Finding> });

    implements!(Finding: Debug + Serialize + Send + Sync);
    fields!(Finding { thread: String, problem: String });

    implements!(Page: Debug + Send + Sync);
    fields!(Page { tasks: Vec<Snapshot>, total: u64, next: Option<(i64, String)> });

    implements!(Cleanup: Debug + Copy + Default + Send + Sync);
    fields!(Cleanup { after: Option<Duration>, size: Option<u64> });

    implements!(Dispatcher: Clone + Send + Sync);
    methods!(Dispatcher {
        pause(&Dispatcher, &Caller, bool).await -> Result<usize>;
        resume(&Dispatcher, &Caller).await -> Result<()>;
        is_paused(&Dispatcher) -> bool;
        hops(&Dispatcher, &Caller, &str).await -> Result<Hops>;
        reset_hops(&Dispatcher, &Caller, &str).await -> Result<Hops>;
        undelivered(&Dispatcher, &Caller).await -> Result<Vec<Letter>>;
        redeliver(&Dispatcher, &Caller).await -> Result<usize>;
        approvals(&Dispatcher, &Caller).await -> Result<Vec<Approval>>;
        answer_approval(&Dispatcher, &Caller, &str, bool).await -> Result<Approval>;
        verify_audit(&Dispatcher, &Caller).await -> Result<AuditReport>;
        export_audit(&Dispatcher, &Caller, &str).await -> Result<Vec<AuditEntry>>;
        submit(&Dispatcher, &Caller, Request).await -> Result<Snapshot>;
        task(&Dispatcher, &Caller, &str).await -> Result<Snapshot>;
        follow(&Dispatcher, &Snapshot) -> Updates;
        finished(&Dispatcher, Snapshot).await -> Result<Snapshot>;
        list(&Dispatcher, &Caller, TaskFilter, bool).await -> Result<Page>;
        cancel(&Dispatcher, &Caller, &str).await -> Result<Snapshot>;
        retry(&Dispatcher, &Caller, &str).await -> Result<Snapshot>;
        start(Settings).await -> Result<Dispatcher, StartError>;
        reload(&Dispatcher, Settings).await -> Result<(), StartError>;
        is_ready(&Dispatcher).await -> bool;
        is_shared(&Dispatcher) -> bool;
        count_request(&Dispatcher, &str, u32).await -> Result<Option<Duration>, Error>;
        shared_value(&Dispatcher, &str, String).await -> Result<String, Error>;
        idle(&Dispatcher).await;
        drain(&Dispatcher).await;
        shutdown(&Dispatcher).await;
        webhook(&Dispatcher, &str, &str, &[u8]).await -> Result<()>;
        memory(&Dispatcher, &Caller, &MemoryScope, &str, &Map<String, Value>).await -> Result<MemoryAnswer>;
        export_memory(&Dispatcher, &Caller, &MemoryScope, Option<&str>).await -> Result<Vec<MemoryEntry>>;
        index_memory(&Dispatcher, &Caller, bool).await -> Result<IndexProgress>;
        metrics(&Dispatcher).await -> Result<String>;
        overview(&Dispatcher, &Caller, u32).await -> Result<View>;
        thread_view(&Dispatcher, &Caller, &str).await -> Result<View>;
        spend_view(&Dispatcher, &Caller, u32).await -> Result<View>;
        replay(&Dispatcher, &Caller, &str, u64).await -> Result<Updates>;
        set_push_config(&Dispatcher, &Caller, &str, PushConfig).await -> Result<()>;
        delete_push_config(&Dispatcher, &Caller, &str, &str).await -> Result<()>;
        push_configs(&Dispatcher, &Caller, &str).await -> Result<Vec<PushConfig>>;
    });

    implements!(Error: Clone + StdError + From<hopgate_ledger::Error> + Send + Sync);
    variants!(Error {
        UnknownAgent(String), NotFound(String), MissingScope(Scope), Forbidden(String), Invalid(String),
        WrongState(String), NotCancelable(State), QueueFull(u32), Unavailable(String),
        Ledger(hopgate_ledger::Error),
    });

    implements!(StartError: StdError + From<hopgate_ledger::Error> + From<Error> + Send + Sync);
    variants!(StartError { Settings(String), Ledger(hopgate_ledger::Error), Recovery(Error) });

    implements!(ForgeCheck: Debug + Clone + Send + Sync);
    fields!(ForgeCheck { subject: String, found: String, remedy: Option<String> });

    implements!(ForgeSettings: Debug + Clone + Send + Sync);
    fields!(ForgeSettings {
        url: Url, token: SecretString, webhook_secret: Option<SecretString>, audit_repo: String,
        repos: Vec<String>, people: Vec<String>, poll_interval: Duration, summon_in_quotes: bool,
        require_mirror: bool, agent_tokens: BTreeMap<String, SecretString>, caller: Caller,
    });
    methods!(ForgeSettings {
        new(Url, SecretString, &str) -> ForgeSettings;
        checked(ForgeSettings) -> Result<ForgeSettings, StartError>;
    });

    implements!(MemoryAnswer: Debug + Clone + Serialize + Send + Sync);
    fields!(MemoryAnswer {
        summary: String, entries: Vec<MemoryEntry>, notice: Option<String>, fetching: bool,
    });

    implements!(MemoryEntry: Debug + Clone + Serialize + From<Note> + From<Fact> + Display + Send + Sync);
    fields!(MemoryEntry { id: String, scope: String });

    implements!(MemoryScope: Debug + Clone + Default + DeserializeOwned + Send + Sync);
    fields!(MemoryScope { repo: Option<String>, client: Option<String> });

    implements!(IndexProgress: Debug + Copy + Eq + Serialize + Send + Sync);
    variants!(IndexProgress {
        Fetching { done: u64, total: u64 }, Embedding { done: u64, total: u64 },
        Ready { done: u64, total: u64 },
    });

    implements!(MemorySettings: Debug + Clone + Default + Send + Sync);
    fields!(MemorySettings {
        embeddings: EmbeddingSource,
        min_similarity: f32,
        fleet: bool,
        recall: usize,
        note_size: usize,
        max_notes: u64,
    });

    implements!(NodeSettings: Debug + Clone + Default + Send + Sync);
    fields!(NodeSettings { lease: Duration, agents: Option<Vec<String>> });

    implements!(Undelivered: Clone + StdError + From<Error> + Send + Sync);
    variants!(Undelivered { Later(String), After(String, Duration), Never(String) });

    implements!(View: Debug + Serialize + Send + Sync);

    implements!(Policy: Send + Sync);
    methods!(Policy {
        new(&str, &str) -> Result<Policy, StartError>;
        built_in() -> Result<Policy, StartError>;
        evaluate(&Policy, &Value) -> (String, String);
    });

    implements!(Request: Debug + Clone + Default + Send + Sync);
    fields!(Request {
        agent: String, text: String, files: Vec<File>, door: Door, message_id: Option<String>,
        message: Option<Value>, context: Option<String>, task: Option<String>, repo: Option<String>,
        issue: Option<u64>, git_ref: Option<String>, model: Option<String>, effort: Option<String>,
        skill: Option<String>, hop: Option<u32>, traceparent: Option<String>, options: Option<Value>,
        push: Option<PushConfig>,
    });
    methods!(Request {
        new(&str, &str) -> Request;
    });

    implements!(Settings: Default + Send + Sync);
    fields!(Settings {
        data_dir: PathBuf, database_url: Option<SecretString>, node: NodeSettings, cleanup: Cleanup,
        passive: bool, limits: Limits, agents: Vec<Agent>, workflows: Vec<Workflow>,
        memory: MemorySettings, sandbox_off: bool, forge: Option<ForgeSettings>,
        secrets: Vec<SecretString>, policy: Option<Policy>, pusher: Option<Arc<dyn Pusher>>,
        approval_notifier: Vec<String>,
    });
    methods!(Settings {
        check(&Settings) -> Result<(), StartError>;
    });

    implements!(Limits: Debug + Clone + PartialEq + Default + Send + Sync);
    fields!(Limits {
        hop_cap: u32,
        max_running: u32,
        max_queued: u32,
        dedupe_window: Duration,
        approval_timeout: Duration,
        briefing_size: usize,
        artifact_size: usize,
        drain_timeout: Duration,
        chain_budget: Budget,
    });

    implements!(Agent: Clone + Send + Sync);
    fields!(Agent {
        name: String, runner: Arc<dyn Runner>, skills: Vec<Skill>, read_only: bool, may_summon: bool,
        wait_for_quota: Duration, fallback: Option<String>, budget: Budget, prices: Option<Prices>,
        mcp_servers: BTreeMap<String, McpServer>,
    });
    methods!(Agent {
        new(&str, Arc<dyn Runner>) -> Agent;
    });

    implements!(Skill: Debug + Clone + Default + Send + Sync);
    fields!(Skill { name: String, instruction: String, read_only: bool });

    implements!(Prices: Debug + Copy + Default + Send + Sync);
    fields!(Prices { input: f64, cached: Option<f64>, output: f64 });

    implements!(McpServer: Debug + Clone + Send + Sync);
    variants!(McpServer {
        Command { command: Vec<String>, env: BTreeMap<String, SecretString> },
        Http { url: String, token: Option<SecretString> },
    });

    implements!(Snapshot: Debug + Clone + Send + Sync);
    fields!(Snapshot {
        task: Task, thread: Thread, history: Vec<Update>, reply: String, artifacts: Vec<File>, seq: u64,
    });

    implements!(Workflow: Debug + Clone + Send + Sync);
    fields!(Workflow { name: String, kind: WorkflowKind, listed: bool, specs: Vec<AgentSpec> });
    methods!(Workflow {
        new(&str, WorkflowKind) -> Workflow;
        agents(&Workflow) -> Vec<&str>;
        describe_roles(&Workflow, &LoopSettings, &LoopSettings) -> Vec<String>;
    });

    implements!(WorkflowKind: Debug + Clone + Send + Sync);
    variants!(WorkflowKind { Graph(Graph), ReviewLoop(Box<LoopSettings>) });

    functions! {
        back_up(&Path, Option<&SecretString>, &Path).await -> Result<()>;
        copy_ledger(&Path, &SecretString).await -> Result<u64>;
        check_forge(&ForgeSettings, SocketAddr, &str).await -> Vec<ForgeCheck>;
        may_use_agent(&Caller, &str) -> bool;
        may_use_skill(&Caller, &str) -> bool;
    }

    let _: BoxStream<'static, Arc<Update>> = any::<Updates>();

    struct Own;
    #[async_trait::async_trait]
    impl Pusher for Own {
        async fn push(&self, _: &PushConfig, _: &Snapshot, _: &Update, _: bool) -> Result<(), Undelivered> {
            any()
        }
    }
}
