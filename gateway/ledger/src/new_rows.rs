//! Inserts the thread and the task that a write has held back. An admission changes both several times.

use crate::{
    error::Result,
    sql::{Connection, Param, params},
    task::Task,
    thread::Thread,
};

pub(crate) fn insert_thread(connection: &Connection, thread: &Thread, now: i64) -> Result<()> {
    let sql = "INSERT INTO threads (id, context, repo, git_ref, issue_repo, issue, issue_url, is_pull, untrusted, \
               hops, audit_seq, audit_head, created_at, branch, forge, repo_id, origin, restarted) \
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, $10, $11, $12, $13, $14, $15, $16, $17)";
    let Thread { id, context, repo, git_ref, issue_repo, issue, issue_url, is_pull, untrusted, .. } = thread;
    let Thread { audit_seq, audit_head, branch, forge, repo_id, origin, restarted, .. } = thread;
    let values = params![
        id, context, repo, git_ref, issue_repo, issue, issue_url, is_pull, untrusted, audit_seq, audit_head,
        now, branch, forge, repo_id, origin, restarted
    ];
    execute(connection, sql, values)
}

/// For a task that has not settled.
pub(crate) fn insert_task(connection: &Connection, task: &Task) -> Result<()> {
    let sql = "INSERT INTO tasks (id, thread, agent, worker, author, door, chain, parent, hop, state, outcome, note, \
               approval, live, canceling, spent, terms, next, audit_seq, created_at, updated_at, node, client) \
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, \
               $21, $22, $23)";
    let Task { id, thread, agent, worker, author, chain, parent, hop, note, approval, live, .. } = task;
    let Task { canceling, audit_seq, created_at, updated_at, node, .. } = task;
    let (door, state, outcome): (&str, &str, Option<&str>) =
        (task.door.into(), task.state.into(), task.outcome.map(Into::into));
    let (spent, next) = (serde_json::to_string(&task.spent)?, serde_json::to_string(&task.next)?);
    let (terms, client) = (serde_json::to_string(&task.terms)?, &task.terms.caller.client);
    let values = params![
        id, thread, agent, worker, author, door, chain, parent, hop, state, outcome, note, approval, live,
        canceling, spent, terms, next, audit_seq, created_at, updated_at, node, client
    ];
    execute(connection, sql, values)
}

fn execute(connection: &Connection, sql: &str, params: &[Param]) -> Result<()> {
    match connection {
        Connection::Sqlite(sqlite) => sqlite.execute(sql, params).map(drop),
        Connection::Postgres(postgres) => postgres.execute(sql, params),
    }
}
