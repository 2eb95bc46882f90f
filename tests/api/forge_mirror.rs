//! What `hopgate-forge-mirror` 0.1.0 exports.

use super::prelude::*;

async fn root() {
    use chrono::{DateTime, Utc};
    use hopgate_forge_mirror::{
        Account, Attachment, Branch, Checks, Command, Comment, ForgeError, Gitea, HELD_LABEL, Hook, Issue,
        Label, Marker, NewPull, Permissions, Pull, Repo, Review, ReviewComment, Summons, SummonsRules,
        TimelineEvent, User, Verdict, commands, defuse_closing_words, summonses,
    };
    use std::collections::HashSet;

    type Result<T, E = hopgate_forge_mirror::ForgeError> = std::result::Result<T, E>;

    implements!(Gitea: Debug + Clone + Send + Sync);
    methods!(Gitea {
        issue(&Gitea, &str, u64).await -> Result<Issue>;
        issues_since(&Gitea, &str, DateTime<Utc>).await -> Result<Vec<Issue>>;
        open_issue(&Gitea, &str, &str, &str).await -> Result<Issue>;
        close_issue(&Gitea, &str, u64, &str).await -> Result<Issue>;
        delete_issue(&Gitea, &str, u64).await -> Result<()>;
        closed_issues_by(&Gitea, &str, &str).await -> Result<Vec<Issue>>;
        comments(&Gitea, &str, u64).await -> Result<Vec<Comment>>;
        comments_since(&Gitea, &str, DateTime<Utc>).await -> Result<Vec<Comment>>;
        comment(&Gitea, &str, u64, &str).await -> Result<Comment>;
        edit_comment(&Gitea, &str, u64, &str).await -> Result<Comment>;
        delete_comment(&Gitea, &str, u64).await -> Result<()>;
        attachments(&Gitea, &str, u64).await -> Result<Vec<Attachment>>;
        attach(&Gitea, &str, u64, &str, &[u8]).await -> Result<()>;
        timeline(&Gitea, &str, u64, DateTime<Utc>).await -> Result<Vec<TimelineEvent>>;
        edited_texts(&Gitea, &str, u64).await -> Result<Option<HashSet<u64>>>;
        labels(&Gitea, &str).await -> Result<Vec<Label>>;
        create_held_label(&Gitea, &str).await -> Result<Label>;
        add_label(&Gitea, &str, u64, u64).await -> Result<()>;
        remove_label(&Gitea, &str, u64, u64).await -> Result<()>;
        new(&Url, SecretString) -> Result<Gitea>;
        with_token(&Gitea, SecretString) -> Gitea;
        clone_url(&Gitea, &str) -> String;
        pull(&Gitea, &str, u64).await -> Result<Pull>;
        open_pull_from(&Gitea, &str, &str).await -> Result<Option<Pull>>;
        open_pull(&Gitea, &str, NewPull).await -> Result<Pull>;
        edit_pull(&Gitea, &str, u64, &str, &str).await -> Result<Pull>;
        diff(&Gitea, &str, u64, usize).await -> Result<(String, bool)>;
        reviews(&Gitea, &str, u64).await -> Result<Vec<Review>>;
        review_comments(&Gitea, &str, u64, u64).await -> Result<Vec<ReviewComment>>;
        review(&Gitea, &str, u64, &str, Verdict, &str, &[(String, u64, String)]).await -> Result<Review>;
        checks(&Gitea, &str, &str).await -> Result<Checks>;
        squash_merge(&Gitea, &str, u64, &str, &str, &str).await -> Result<()>;
        whoami(&Gitea).await -> Result<User>;
        now(&Gitea).await -> Result<DateTime<Utc>>;
        repo(&Gitea, &str).await -> Result<Repo>;
        repos_of(&Gitea, &str).await -> Result<Vec<Repo>>;
        team_members(&Gitea, &str, &str).await -> Result<Vec<User>>;
        hooks(&Gitea, &str).await -> Result<Vec<Hook>>;
        with_password(&Gitea, &str, SecretString) -> Gitea;
        account(&Gitea, &str).await -> Result<Option<Account>>;
        create_account(&Gitea, &str, &str, &SecretString).await -> Result<()>;
        create_token(&Gitea, &str, &str, &[&str]).await -> Result<SecretString>;
        create_private_repo(&Gitea, &str, &str).await -> Result<()>;
        add_collaborator(&Gitea, &str, &str).await -> Result<()>;
        add_team_member(&Gitea, &str, &str, &str).await -> Result<()>;
        create_hook(&Gitea, &str, &str, &SecretString).await -> Result<()>;
        delete_hook(&Gitea, &str, u64).await -> Result<()>;
    });

    implements!(NewPull: Debug + Copy + Send + Sync);
    fields!(NewPull { head: &str, base: &str, title: &str, body: &str });
    methods!(NewPull {
        new(&str, &str, &str, &str) -> NewPull;
    });

    implements!(Verdict: Debug + Copy + Eq + Send + Sync);
    variants!(Verdict { RequestChanges, Comment });

    implements!(Command: Debug + Clone + Eq + Send + Sync);
    variants!(Command {
        Continue, Cancel(Option<String>), Retry(Option<String>), Approve(String), Deny(String), Status,
        Unknown(String),
    });

    implements!(ForgeError: StdError + Send + Sync);
    variants!(ForgeError {
        Unreachable(reqwest::Error), Busy { status: u16, retry_after: Option<Duration> },
        Malformed(String), Unauthorized, Forbidden(String), NotFound, Archived,
        Refused { status: u16, message: String }, Redirected, TooLarge(usize), Invalid(String),
    });
    methods!(ForgeError {
        is_temporary(&ForgeError) -> bool;
        may_have_landed(&ForgeError) -> bool;
        retry_after(&ForgeError) -> Option<Duration>;
        remedy(&ForgeError) -> &'static str;
    });

    implements!(Marker: Debug + Clone + Eq + Hash + Display + Send + Sync);
    methods!(Marker {
        new(&str, &str) -> Marker;
        of(&str) -> Option<Marker>;
        key(&Marker) -> &str;
        id_of(&Marker, &str) -> Option<&str>;
        strip(&str) -> &str;
        stamp(&Marker, &str) -> String;
    });

    implements!(Summons: Debug + Clone + Eq + Send + Sync);
    fields!(Summons { agent: String, task: String });

    implements!(SummonsRules: Debug + Copy + Default + Send + Sync);
    fields!(SummonsRules { author: Option<&str>, in_quotes: bool });
    methods!(SummonsRules {
        new(Option<&str>, bool) -> SummonsRules;
    });

    implements!(User: Debug + Clone + Default + Eq + Serialize + DeserializeOwned + Send + Sync);
    fields!(User { login: String });

    implements!(Account: Debug + Clone + Default + DeserializeOwned + Send + Sync);
    fields!(Account { email: String, is_admin: bool });

    implements!(Repo: Debug + Clone + Default + Serialize + DeserializeOwned + Send + Sync);
    fields!(Repo {
        id: u64,
        full_name: String,
        private: bool,
        archived: bool,
        has_issues: bool,
        default_branch: String,
        permissions: Permissions,
    });

    implements!(Permissions: Debug + Copy + Default + Serialize + DeserializeOwned + Send + Sync);
    fields!(Permissions { admin: bool, push: bool });

    implements!(Issue: Debug + Clone + Serialize + DeserializeOwned + Send + Sync);
    fields!(Issue {
        number: u64, title: String, body: String, user: User, state: String, html_url: String,
        assignees: Vec<User>, labels: Vec<Label>, created_at: DateTime<Utc>, updated_at: DateTime<Utc>,
    });
    methods!(Issue {
        is_pull(&Issue) -> bool;
    });

    implements!(Comment: Debug + Clone + Serialize + DeserializeOwned + Send + Sync);
    fields!(Comment {
        id: u64, user: User, body: String, html_url: String, created_at: DateTime<Utc>,
        updated_at: DateTime<Utc>,
    });
    methods!(Comment {
        issue_number(&Comment) -> Option<u64>;
    });

    implements!(Attachment: Debug + Clone + Serialize + DeserializeOwned + Send + Sync);
    fields!(Attachment { name: String });

    implements!(Label: Debug + Clone + Serialize + DeserializeOwned + Send + Sync);
    fields!(Label { id: u64, name: String });

    implements!(TimelineEvent: Debug + Clone + DeserializeOwned + Send + Sync);
    fields!(TimelineEvent {
        id: u64, kind: String, user: User, assignee: Option<User>, removed_assignee: bool,
        review_id: u64, created_at: DateTime<Utc>,
    });

    implements!(Pull: Debug + Clone + DeserializeOwned + Send + Sync);
    fields!(Pull {
        number: u64, title: String, body: String, user: User, state: String, html_url: String,
        mergeable: bool, merged: bool, changed_files: Option<u64>, base: Branch, head: Branch,
    });
    methods!(Pull {
        is_from_fork(&Pull) -> bool;
    });

    implements!(Branch: Debug + Clone + DeserializeOwned + Send + Sync);
    fields!(Branch { name: String, sha: String, repo_id: i64, repo: Option<Repo> });

    implements!(Review: Debug + Clone + DeserializeOwned + Send + Sync);
    fields!(Review {
        id: u64, user: User, state: String, body: String, comments_count: u64,
        submitted_at: DateTime<Utc>,
    });

    implements!(ReviewComment: Debug + Clone + DeserializeOwned + Send + Sync);
    fields!(ReviewComment {
        id: u64, user: User, body: String, path: String, position: u64, original_position: u64,
        created_at: DateTime<Utc>, updated_at: DateTime<Utc>,
    });
    methods!(ReviewComment {
        place(&ReviewComment) -> String;
    });

    implements!(Checks: Debug + Clone + Eq + Send + Sync);
    all_variants!(Checks { Absent, Failing(Vec<String>), Pending(Vec<String>), Passing });

    implements!(Hook: Debug + Clone + DeserializeOwned + Send + Sync);
    fields!(Hook {
        id: u64, active: bool, events: Vec<String>, config: std::collections::BTreeMap<String, String>,
    });
    methods!(Hook {
        missing_events(&Hook) -> Vec<&'static str>;
    });

    functions! {
        defuse_closing_words(&str) -> String;
        commands(&str) -> Vec<Command>;
        summonses(&str, &[&str], SummonsRules) -> Vec<Summons>;
    }

    let _: &str = HELD_LABEL;
}

async fn render_module() {
    use hopgate_forge_mirror::Marker;
    use hopgate_forge_mirror::render::{
        LARGEST_COMMENT, Rendered, Reply, Status, ToolUse, code, cut, fenced, tame, title,
    };

    implements!(Rendered: Debug + Clone + Default + Eq + Send + Sync);
    fields!(Rendered { body: String, attachments: Vec<(&'static str, String)> });
    methods!(Rendered {
        notice(&Marker, &str) -> Rendered;
    });

    implements!(Status: Debug + Clone + Default + Send + Sync);
    fields!(Status {
        task: &str, agent: &str, caller: &str, door: &str, hop: u32, request: &str, state: &str,
        progress: Option<&str>, note: &str, audit_head: Option<(u64, &str)>,
    });
    methods!(Status {
        render(&Status, &Marker) -> Rendered;
        audit_head_in(&str) -> Option<(u64, &str)>;
    });

    implements!(ToolUse: Debug + Clone + Default + Send + Sync);
    fields!(ToolUse { name: String, input: String, failed: bool });
    methods!(ToolUse {
        new(String, String, bool) -> ToolUse;
    });

    implements!(Reply: Debug + Clone + Default + Send + Sync);
    fields!(Reply {
        on_behalf_of: Option<&str>, answer: &str, failure: Option<&str>, tools: &[ToolUse],
        refusals: &[String], usage: Option<&str>, on_pull_request: bool,
    });
    methods!(Reply {
        render(&Reply, &Marker) -> Rendered;
    });

    functions! {
        tame(&str, bool) -> String;
        cut(&str, usize) -> &str;
        fenced(&str, &str) -> String;
        code(&str) -> String;
        title(&str) -> String;
    }

    let _: usize = LARGEST_COMMENT;
}

async fn webhook_module() {
    use hopgate_forge_mirror::webhook::{
        Change, Delivery, EVENT_HEADER, SIGNATURE_HEADER, WebhookError, read,
    };
    use hopgate_forge_mirror::{Comment, Issue, Repo, User};

    type Result<T, E = hopgate_forge_mirror::ForgeError> = std::result::Result<T, E>;

    implements!(WebhookError: StdError + Send + Sync);
    variants!(WebhookError { Signature, NotJson, Shape(serde_json::Error) });

    implements!(Delivery: Debug + Clone + Serialize + DeserializeOwned + Send + Sync);
    fields!(Delivery { repo: Repo, sender: User, issue: Issue, change: Change });

    implements!(Change: Debug + Clone + Serialize + DeserializeOwned + Send + Sync);
    variants!(Change {
        Opened, Edited { from: String }, Assigned, Commented(Comment),
        CommentEdited { comment: Comment, from: String }, CommentDeleted(Comment),
        Reviewed { content: String },
    });

    functions! {
        read(&[u8], &str, &str, &[u8]) -> Result<Option<Delivery>, WebhookError>;
    }

    let _: &str = SIGNATURE_HEADER;
    let _: &str = EVENT_HEADER;
}
