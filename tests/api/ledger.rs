//! What `hopgate-ledger` 0.1.0 exports.

use super::prelude::*;

async fn root() {
    use hopgate_ledger::{
        Answer, Approval, Asked, AuditEntry, AuditFault, AuditKind, Budget, Caller, CallerKind, Door, Error,
        Event, File, Ledger, Letter, News, Next, Node, Notice, Notices, Outcome, PushConfig, Scope, Spent,
        Stage, State, Status, Taken, Task, TaskFilter, Terms, Thread, ToolCall, ToolState, Total, Tx, Update,
        back_up, copy_to_postgres, now,
    };
    use tokio::sync::mpsc::UnboundedReceiver;

    type Result<T, E = hopgate_ledger::Error> = std::result::Result<T, E>;

    implements!(Approval: Debug + Clone + Default + PartialEq + Serialize + Send + Sync);
    fields!(Approval {
        id: String, task: String, thread: String, action: String, detail: Value, summary: String,
        reason: String, answer: Option<Answer>, answered_by: Option<String>, created_at: i64,
        expires_at: i64,
    });

    implements!(Answer: Debug + Copy + Eq + Serialize + Display + FromStr + Into<&'static str> + Send +
        Sync);
    variants!(Answer { Approved, Denied, Expired, Withdrawn });

    implements!(AuditKind: Debug + Copy + Eq + Into<&'static str> + Send + Sync);
    variants!(AuditKind {
        Admission,
        Refusal,
        Launch,
        Tool,
        Decision,
        Approval,
        Push,
        Merge,
        Comment,
        Reply,
        Control,
        Memory,
    });

    implements!(AuditEntry: Debug + Clone + Default + Eq + Serialize + Send + Sync);
    fields!(AuditEntry {
        thread: String, seq: u64, at: i64, kind: String, task: Option<String>, actor: String,
        detail: String, said: Option<String>, hash: String,
    });
    methods!(AuditEntry {
        new(&str, AuditKind, &str, &Value) -> AuditEntry;
        about(AuditEntry, &str) -> AuditEntry;
        saying(AuditEntry, Option<String>) -> AuditEntry;
        is(&AuditEntry, AuditKind) -> bool;
    });

    implements!(AuditFault: Debug + Copy + Eq + Send + Sync);
    variants!(AuditFault { Missing(u64, u64), Altered(u64) });

    implements!(News: Debug + Clone + Ord + Serialize + DeserializeOwned + Send + Sync);
    variants!(News {
        Events(String), Queued(String), Cancel(String), Paused(bool), Approval, Freed, Gap,
    });

    implements!(Error: Clone + Eq + StdError + From<serde_json::Error> + Send + Sync);
    variants!(Error {
        InUse(PathBuf), Folder { path: PathBuf, cause: String }, NewerFormat { found: u32, known: u32 },
        Database(String), Corrupt(String), Address, NoLease, Copy(String), Closed,
    });

    implements!(Event: Debug + Clone + PartialEq + Serialize + DeserializeOwned + Into<&'static str> +
        Send + Sync);
    variants!(Event {
        Asked(Asked), Status(Status), Text(String), Tool(ToolCall), Note(String), Refused(String),
        Artifact(File),
    });

    implements!(Asked: Debug + Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Asked {
        author: String, text: String, message_id: Option<String>, message: Option<Value>,
        files: Vec<File>,
    });

    implements!(Status: Debug + Clone + PartialEq + Serialize + DeserializeOwned + From<&'static Task> +
        Send + Sync);
    fields!(Status {
        state: State, outcome: Option<Outcome>, note: String, approval: Option<String>, spent: Spent,
    });

    implements!(ToolCall: Debug + Clone + Default + Eq + Serialize + DeserializeOwned + Send + Sync);
    fields!(ToolCall { id: String, name: String, input: String, output: String, state: ToolState });

    implements!(ToolState: Debug + Copy + Default + Eq + Serialize + DeserializeOwned + Send + Sync);
    variants!(ToolState { Started, Done, Failed });

    implements!(File: Debug + Clone + Default + Eq + Serialize + DeserializeOwned + Send + Sync);
    fields!(File { name: String, media_type: String, content: Vec<u8> });
    methods!(File {
        new(&str, &str, Vec<u8>) -> File;
    });

    implements!(Update: Debug + Clone + PartialEq + Send + Sync);
    fields!(Update { seq: u64, at: i64, event: Event });

    implements!(Notice: Debug + Clone + Send + Sync);
    variants!(Notice {
        Event(String, Arc<Update>), Queued(Box<Task>), Cancel(String), Paused(bool), Outbox(String),
        Approval(String), News(News),
    });

    implements!(Ledger: Clone + Send + Sync);
    methods!(Ledger {
        open(&Path) -> Result<(Ledger, Notices)>;
        connect(&Path, &str, Duration).await -> Result<(Ledger, Notices)>;
        is_shared(&Ledger) -> bool;
        write(&Ledger, fn(&mut Tx) -> Result<u8>).await -> Result<u8>;
        join(&Ledger, &str, fn(&mut Tx) -> Result<()>).await -> Result<()>;
        give_up_lease(&Ledger);
        lease_lost(&Ledger).await;
        read(&Ledger, fn(&Tx) -> Result<u8>).await -> Result<u8>;
        count_request(&Ledger, &str, u32).await -> Result<Option<Duration>>;
        take_queued(&Ledger, &str, fn(&Tx) -> Result<Option<u8>>).await -> Result<Taken<u8>>;
        close(&Ledger).await;
    });

    implements!(TaskFilter: Debug + Clone + Default + Send + Sync);
    fields!(TaskFilter {
        agent: Option<String>, context: Option<String>, state: Option<State>, updated_since: Option<i64>,
        after: Option<(i64, String)>, limit: u32,
    });

    implements!(Node: Debug + Clone + Default + Eq + Send + Sync);
    fields!(Node { id: String, name: String, agents: Vec<String>, expires_at: i64 });

    implements!(Letter: Debug + Clone + Eq + Serialize + Send + Sync);
    fields!(Letter {
        id: i64, lane: String, body: String, attempts: u32, error: Option<String>, given_up: bool,
        at: i64,
    });

    implements!(PushConfig: Clone + Default + PartialEq + Debug + Send + Sync);
    fields!(PushConfig { id: String, body: Value, sent: u64 });
    methods!(PushConfig {
        new(String, Value) -> PushConfig;
    });

    implements!(Spent: Debug + Copy + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Spent {
        turns: u64, input_tokens: u64, cached_tokens: u64, output_tokens: u64, cost_usd: Option<f64>,
    });

    implements!(Total: Debug + Copy + Default + PartialEq + Send + Sync);
    fields!(Total { turns: u64, tokens: u64, cost_usd: f64 });

    methods!(Tx {
        insert_approval(&mut Tx, &Approval) -> Result<()>;
        answer_approval(&mut Tx, &str, Answer, &str) -> Result<()>;
        approval(&Tx, &str) -> Result<Option<Approval>>;
        task_approvals(&Tx, &str) -> Result<Vec<Approval>>;
        open_approvals(&Tx) -> Result<Vec<Approval>>;
        audit(&mut Tx, AuditEntry) -> Result<u64>;
        audit_entries(&Tx, &str) -> Result<Vec<AuditEntry>>;
        each_said(&Tx, &str, u64, fn(AuditEntry) -> bool) -> Result<()>;
        lost_threads(&Tx) -> Result<Vec<String>>;
        append(&mut Tx, &str, Event) -> Result<u64>;
        last_event(&Tx, &str) -> Result<u64>;
        events(&Tx, &str, u64, u32) -> Result<Vec<Update>>;
        latest_progress(&Tx, &str) -> Result<Option<Event>>;
        requests(&Tx, &str) -> Result<Vec<Asked>>;
        each_event(&Tx, &str, bool, fn(Update)) -> Result<()>;
        reply(&Tx, &str, u64, u64) -> Result<String>;
        list_tasks(&Tx, Option<&str>, &TaskFilter) -> Result<(Vec<Task>, u64)>;
        node(&Tx) -> Option<&str>;
        save_node(&mut Tx, &Node) -> Result<()>;
        nodes(&Tx) -> Result<Vec<Node>>;
        remove_node(&mut Tx, &str) -> Result<()>;
        put_back(&mut Tx, &str) -> Result<()>;
        hold(&mut Tx, &str) -> Result<bool>;
        release(&mut Tx, &str) -> Result<()>;
        unheld_lanes(&Tx) -> Result<Vec<String>>;
        branch_refs(&Tx, &str) -> Result<Option<String>>;
        branch_pack(&Tx, &str) -> Result<Vec<u8>>;
        save_branch(&mut Tx, &str, &str, &[u8]) -> Result<()>;
        post(&mut Tx, &str, &String) -> Result<()>;
        post_once(&mut Tx, &str, &String) -> Result<()>;
        busy_lanes(&Tx) -> Result<Vec<String>>;
        next_letter(&Tx, &str) -> Result<Option<Letter>>;
        failed_letters(&Tx, u32) -> Result<Vec<Letter>>;
        delivered(&mut Tx, i64) -> Result<()>;
        delivery_failed(&mut Tx, i64, &str, bool) -> Result<()>;
        revive_letters(&mut Tx) -> Result<usize>;
        open_task_states(&Tx, Option<&str>) -> Result<Vec<(String, String, State)>>;
        latest_task_ids(&Tx, Option<&str>, u32) -> Result<Vec<String>>;
        latest_thread_task_ids(&Tx, &str, u32) -> Result<Vec<String>>;
        latest_outcomes(&Tx, &str, u32) -> Result<Vec<(String, Outcome)>>;
        short_request(&Tx, &str) -> Result<Option<String>>;
        daily_totals(&Tx, &str, i64) -> Result<Vec<(i64, Total)>>;
        save_push_config(&mut Tx, &str, &PushConfig) -> Result<()>;
        push_configs(&Tx, &str) -> Result<Vec<PushConfig>>;
        pushed(&mut Tx, &str, &str, u64) -> Result<()>;
        delete_push_config(&mut Tx, &str, &str) -> Result<()>;
        session(&Tx, &str, &str) -> Result<Option<(String, u64)>>;
        save_session(&mut Tx, &str, &str, &String, u64) -> Result<()>;
        forget_session(&mut Tx, &str, &str) -> Result<()>;
        seat_node(&Tx, &str, &str) -> Result<Option<String>>;
        set_seat_node(&mut Tx, &str, &str, Option<&str>) -> Result<()>;
        setting(&Tx, &str) -> Result<Option<String>>;
        set_setting(&mut Tx, &str, &str) -> Result<()>;
        paused(&Tx) -> Result<bool>;
        set_paused(&mut Tx, bool) -> Result<()>;
        add_spend(&mut Tx, &str, i64, &Spent) -> Result<()>;
        total(&Tx, &str, i64) -> Result<Total>;
        now(&Tx) -> i64;
        notify(&mut Tx, Notice);
        notices(&mut Tx) -> &mut Vec<Notice>;
        afterwards(&mut Tx, fn(bool));
        insert_task(&mut Tx, &Task) -> Result<()>;
        update_task(&mut Tx, &Task) -> Result<()>;
        task(&Tx, &str) -> Result<Option<Task>>;
        thread_tasks(&Tx, &str) -> Result<Vec<Task>>;
        open_thread_tasks(&Tx, &str) -> Result<Vec<Task>>;
        open_tasks(&Tx) -> Result<Vec<Task>>;
        count_queued(&Tx, &str, u32) -> Result<u64>;
        open_children(&Tx, &str) -> Result<Vec<Task>>;
        repeat(&Tx, &str, i64) -> Result<Option<String>>;
        remember_request(&mut Tx, &str, &str) -> Result<()>;
        save_thread(&mut Tx, &Thread) -> Result<()>;
        thread(&Tx, &str) -> Result<Option<Thread>>;
        thread_by_context(&Tx, &str) -> Result<Option<Thread>>;
        thread_by_issue(&Tx, &str, u64) -> Result<Option<Thread>>;
        thread_by_pull(&Tx, &str, u64) -> Result<Option<Thread>>;
        threads_after(&Tx, &str, u32) -> Result<Vec<Thread>>;
        add_member(&mut Tx, &str, &str) -> Result<()>;
        is_member(&Tx, &str, &str) -> Result<bool>;
        set_thread_hops(&mut Tx, &str, u32) -> Result<()>;
        chain_hops(&Tx, &str) -> Result<u32>;
        set_chain_hops(&mut Tx, &str, u32) -> Result<()>;
    });

    implements!(Task: Debug + Clone + Default + PartialEq + Send + Sync);
    fields!(Task {
        id: String, thread: String, agent: String, worker: String, author: String, door: Door,
        chain: String, parent: Option<String>, hop: u32, state: State, outcome: Option<Outcome>,
        note: String, approval: Option<String>, live: bool, node: Option<String>, canceling: bool,
        spent: Spent, terms: Terms, next: Next, audit_seq: u64, created_at: i64, updated_at: i64,
    });
    methods!(Task {
        seat(&Task) -> String;
    });

    implements!(Next: Debug + Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Next {
        stage: Stage, news: Option<String>, push: Option<serde_json::Value>, wants_merge: bool,
        merge: Option<serde_json::Value>, report: String, replied: u64,
    });

    implements!(Stage: Debug + Copy + Default + Eq + Serialize + DeserializeOwned + Send + Sync);
    variants!(Stage { Turn, Commit, Push, Merge, Merging });

    implements!(Door: Debug + Copy + Default + Eq + Display + FromStr + Into<&'static str> + Send + Sync);
    variants!(Door { A2a, Forge, Mcp, Reply, Tool, Step });

    implements!(State: Debug + Copy + Default + Eq + Serialize + DeserializeOwned + Display + FromStr +
        Into<&'static str> + Send + Sync);
    all_variants!(State {
        Submitted,
        Working,
        InputRequired,
        AuthRequired,
        Completed,
        Failed,
        Canceled,
        Rejected,
    });
    methods!(State {
        is_settled(State) -> bool;
        is_waiting(State) -> bool;
    });

    implements!(Outcome: Debug + Copy + Eq + Serialize + DeserializeOwned + Display + FromStr +
        Into<&'static str> + Send + Sync);
    variants!(Outcome {
        Ok,
        Error,
        Login,
        Quota,
        Timeout,
        Limit,
        Sandbox,
        Interrupted,
        Canceled,
        Denied,
        Budget,
        HopCap,
        Approval,
        Question,
    });
    methods!(Outcome {
        state(Outcome) -> State;
    });

    implements!(Caller: Debug + Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Caller {
        id: String, client: String, kind: CallerKind, scopes: Vec<Scope>, agents: Option<Vec<String>>,
        skills: Option<Vec<String>>, repos: Vec<String>, max_concurrent: u32, budget: Budget,
    });

    implements!(CallerKind: Debug + Copy + Default + Eq + Serialize + DeserializeOwned + Display + Send
        + Sync);
    variants!(CallerKind { Person, Service, Agent });

    implements!(Scope: Debug + Copy + Eq + Serialize + DeserializeOwned + Display + FromStr + Send +
        Sync);
    variants!(Scope { Read, Execute, Write, Admin });

    implements!(Budget: Debug + Copy + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Budget { turns: Option<u64>, tokens: Option<u64>, cost_usd: Option<f64> });

    implements!(Terms: Debug + Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Terms {
        caller: Caller, model: Option<String>, effort: Option<String>, skill: Option<String>,
        traceparent: Option<String>, read_only: bool, untrusted: bool, seat: Option<String>,
        keep_local: bool, options: Option<serde_json::Value>,
    });

    implements!(Thread: Debug + Clone + Default + Eq + Send + Sync);
    fields!(Thread {
        id: String, context: String, repo: Option<String>, git_ref: Option<String>,
        branch: Option<String>, issue_repo: Option<String>, issue: Option<u64>,
        issue_url: Option<String>, is_pull: bool, untrusted: bool, hops: u32, audit_seq: u64,
        audit_head: String,
    });
    methods!(Thread {
        audit_faults(&Thread, &[AuditEntry]) -> Vec<AuditFault>;
    });

    functions! {
        back_up(&Path, Option<&str>, &Path).await -> Result<()>;
        copy_to_postgres(&Path, &str, &str).await -> Result<u64>;
        now() -> i64;
    }

    let _: UnboundedReceiver<Vec<Notice>> = any::<Notices>();
    let _: [Taken<u8>; 3] = [Taken::Yes, Taken::ByAnother, Taken::No(0)];
    let (Taken::Yes | Taken::ByAnother | Taken::No(_)) = any::<Taken<u8>>();
}

async fn forge_module() {
    use hopgate_ledger::forge::{Opening, Post, Watch};
    use hopgate_ledger::{Event, Tx};

    type Result<T, E = hopgate_ledger::Error> = std::result::Result<T, E>;

    implements!(Watch: Debug + Clone + Eq + Send + Sync);
    fields!(Watch { name: String, since: i64, polled: i64 });

    implements!(Opening: Debug + Clone + Default + Eq + Send + Sync);
    fields!(Opening { author: String, title: String, body: String, ours: bool });
    methods!(Opening {
        new(&str, String, String, bool) -> Opening;
    });

    implements!(Post: Debug + Clone + Eq + Send + Sync);
    fields!(Post { comment: Option<u64>, digest: String, at: i64 });

    methods!(Tx {
        watches(&Tx) -> Result<Vec<Watch>>;
        watch_only(&mut Tx, &[String], i64) -> Result<bool>;
        set_polled(&mut Tx, &str, i64) -> Result<()>;
        opening(&Tx, &str) -> Result<Option<Opening>>;
        save_opening(&mut Tx, &str, &Opening) -> Result<()>;
        heard(&Tx, &str) -> Result<Option<String>>;
        hear(&mut Tx, &str, &str) -> Result<bool>;
        forge_post(&Tx, &str, &str) -> Result<Option<Post>>;
        save_forge_post(&mut Tx, &str, &str, Option<u64>, &str) -> Result<()>;
        forget_forge_post(&mut Tx, &str, &str) -> Result<()>;
        pull_of(&Tx, &str) -> Result<Option<u64>>;
        set_pull(&mut Tx, &str, u64) -> Result<()>;
        waiting_letters(&Tx, &str) -> Result<Vec<String>>;
        deeds(&Tx, &str, u64, u64) -> Result<Vec<Event>>;
    });
}

async fn memory_module() {
    use hopgate_ledger::Tx;
    use hopgate_ledger::memory::{Attribution, Fact, FactFilter, Note};

    type Result<T, E = hopgate_ledger::Error> = std::result::Result<T, E>;

    implements!(Attribution: Debug + Clone + Default + Eq + Serialize + DeserializeOwned + Send + Sync);
    fields!(Attribution { agent: Option<String>, task: Option<String>, client: String });

    implements!(Fact: Debug + Clone + Default + Eq + Send + Sync);
    fields!(Fact {
        id: u64, scope: String, subject: String, relation: String, object: String, valid_from: i64,
        valid_until: Option<i64>, source: Attribution, ended_by: Option<Attribution>, created_at: i64,
    });

    implements!(FactFilter: Debug + Clone + Default + Send + Sync);
    fields!(FactFilter {
        subject: Option<String>, relation: Option<String>, object: Option<String>, about: Option<String>,
        at: Option<i64>,
    });

    implements!(Note: Debug + Clone + Default + Eq + Send + Sync);
    fields!(Note {
        id: u64, scope: String, topic: Option<String>, text: String, source: Attribution,
        created_at: i64,
    });

    methods!(Tx {
        add_fact(&mut Tx, Fact) -> Result<Fact>;
        end_fact(&mut Tx, &Fact) -> Result<()>;
        delete_fact(&mut Tx, &str, u64) -> Result<Option<Fact>>;
        count_facts(&Tx, &str) -> Result<u64>;
        facts(&Tx, &str, &FactFilter, u32) -> Result<Vec<Fact>>;
        facts_after(&Tx, Option<&str>, u64, u32) -> Result<Vec<Fact>>;
        add_note(&mut Tx, Note) -> Result<(Note, bool)>;
        delete_note(&mut Tx, &str, u64) -> Result<Option<Note>>;
        count_notes(&Tx, &str) -> Result<u64>;
        note(&Tx, u64) -> Result<Option<Note>>;
        last_note(&Tx) -> Result<u64>;
        note_lengths(&Tx, &[u64]) -> Result<Vec<(u64, u64)>>;
        notes_with_topic(&Tx, &str, &str) -> Result<Vec<u64>>;
        notes_after(&Tx, Option<&str>, u64, u32) -> Result<Vec<Note>>;
        unembedded_notes(&Tx, &str, u64, u32) -> Result<Vec<Note>>;
        has_pgvector(&Tx) -> Result<bool>;
        nearest_notes(&Tx, &str, Option<&str>, &str, &[f32], u64) -> Result<(Vec<u64>, u64)>;
        cosines(&Tx, &[u64], &str, &[f32]) -> Result<Vec<(u64, f32)>>;
        set_vector(&mut Tx, u64, &str, &[f32]) -> Result<()>;
        each_vector(&Tx, &str, &str, u64, fn(u64, &[f32])) -> Result<u64>;
        count_embedded(&Tx, &str) -> Result<(u64, u64)>;
        notes_with_word(&Tx, &str, &str, u64) -> Result<Vec<u64>>;
    });
}

async fn workflows_module() {
    use hopgate_ledger::{Task, Thread, Tx};

    type Result<T, E = hopgate_ledger::Error> = std::result::Result<T, E>;

    methods!(Tx {
        save_workflow_run(&mut Tx, &str, &Task, &String) -> Result<()>;
        workflow_run(&Tx, &str) -> Result<Option<String>>;
        latest_workflow_run(&Tx, &str, &str) -> Result<Option<String>>;
        refusals(&Tx, &str) -> Result<u32>;
        is_branch_taken(&Tx, &Thread, &str) -> Result<bool>;
    });
}
