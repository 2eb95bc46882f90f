-- Times are milliseconds since 1970, flags are 0 or 1, and JSON is text, so that every dialect reads them alike.

CREATE TABLE threads (
    id          TEXT PRIMARY KEY,
    context     TEXT NOT NULL UNIQUE,
    repo        TEXT,
    git_ref     TEXT,
    issue_repo  TEXT,
    issue       BIGINT,
    issue_url   TEXT,
    is_pull     BIGINT NOT NULL,
    untrusted   BIGINT NOT NULL,
    hops        BIGINT NOT NULL,
    audit_seq   BIGINT NOT NULL,
    audit_head  TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    branch      TEXT
) {clustered};
CREATE UNIQUE INDEX threads_by_issue ON threads (issue_repo, issue) WHERE issue IS NOT NULL;

CREATE TABLE members (
    thread  TEXT NOT NULL,
    caller  TEXT NOT NULL,
    PRIMARY KEY (thread, caller)
) {clustered};

-- A chain gets its row with its first hop.
CREATE TABLE chains (
    id    TEXT PRIMARY KEY,
    hops  BIGINT NOT NULL
) {clustered};

CREATE TABLE tasks (
    id          TEXT PRIMARY KEY,
    thread      TEXT NOT NULL,
    agent       TEXT NOT NULL,
    worker      TEXT NOT NULL,
    author      TEXT NOT NULL,
    door        TEXT NOT NULL,
    chain       TEXT NOT NULL,
    parent      TEXT,
    hop         BIGINT NOT NULL,
    state       TEXT NOT NULL,
    outcome     TEXT,
    note        TEXT NOT NULL,
    approval    TEXT,
    live        BIGINT NOT NULL,
    canceling   BIGINT NOT NULL,
    spent       TEXT NOT NULL,
    terms       TEXT NOT NULL,
    next        TEXT NOT NULL,
    audit_seq   BIGINT NOT NULL,
    created_at  BIGINT NOT NULL,
    updated_at  BIGINT NOT NULL,
    settled_at  BIGINT,
    node        TEXT
);
CREATE INDEX tasks_by_thread ON tasks (thread, id);
CREATE INDEX tasks_open ON tasks (id) WHERE settled_at IS NULL;

-- Each settled task, once for everyone who may list it.
CREATE TABLE listings (
    reader  TEXT NOT NULL,
    agent   TEXT NOT NULL,
    state   TEXT NOT NULL,
    at      BIGINT NOT NULL,
    task    TEXT NOT NULL,
    PRIMARY KEY (reader, agent, state, at, task)
) {clustered};

CREATE TABLE listing_totals (
    reader  TEXT NOT NULL,
    agent   TEXT NOT NULL,
    state   TEXT NOT NULL,
    tasks   BIGINT NOT NULL,
    PRIMARY KEY (reader, agent, state)
) {clustered};

CREATE TABLE events (
    task  TEXT NOT NULL,
    seq   BIGINT NOT NULL,
    at    BIGINT NOT NULL,
    kind  TEXT NOT NULL,
    body  TEXT NOT NULL,
    PRIMARY KEY (task, seq)
);

CREATE TABLE repeats (
    digest  TEXT PRIMARY KEY,
    task    TEXT NOT NULL,
    at      BIGINT NOT NULL
) {clustered};

CREATE TABLE sessions (
    thread  TEXT NOT NULL,
    seat    TEXT NOT NULL,
    body    TEXT NOT NULL,
    seen    BIGINT NOT NULL,
    node    TEXT,
    PRIMARY KEY (thread, seat)
) {clustered};

CREATE TABLE audit (
    thread  TEXT NOT NULL,
    seq     BIGINT NOT NULL,
    at      BIGINT NOT NULL,
    kind    TEXT NOT NULL,
    task    TEXT,
    actor   TEXT NOT NULL,
    detail  TEXT NOT NULL,
    said    TEXT,
    hash    TEXT NOT NULL,
    PRIMARY KEY (thread, seq)
);

CREATE TABLE outbox (
    id        {serial_key},
    lane      TEXT NOT NULL,
    body      TEXT NOT NULL,
    attempts  BIGINT NOT NULL,
    error     TEXT,
    given_up  BIGINT NOT NULL,
    at        BIGINT NOT NULL
);
CREATE INDEX outbox_by_lane ON outbox (lane, id);

CREATE TABLE push_configs (
    task  TEXT NOT NULL,
    id    TEXT NOT NULL,
    body  TEXT NOT NULL,
    sent  BIGINT NOT NULL,
    PRIMARY KEY (task, id)
) {clustered};

CREATE TABLE approvals (
    id          TEXT PRIMARY KEY,
    task        TEXT NOT NULL,
    thread      TEXT NOT NULL,
    action      TEXT NOT NULL,
    detail      TEXT NOT NULL,
    summary     TEXT NOT NULL,
    reason      TEXT NOT NULL,
    answer      TEXT,
    answered_by TEXT,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT NOT NULL
);
CREATE INDEX approvals_by_task ON approvals (task);
CREATE INDEX approvals_open ON approvals (expires_at) WHERE answer IS NULL;

CREATE TABLE spend (
    account   TEXT NOT NULL,
    day       BIGINT NOT NULL,
    turns     BIGINT NOT NULL,
    tokens    BIGINT NOT NULL,
    cost_usd  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (account, day)
) {clustered};
