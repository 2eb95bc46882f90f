-- The latest check of each commit of a thread.
CREATE TABLE checks (
    thread     TEXT NOT NULL,
    commit_id  TEXT NOT NULL,
    task       TEXT NOT NULL,
    event      BIGINT NOT NULL,
    body       TEXT NOT NULL,
    PRIMARY KEY (thread, commit_id)
);
CREATE INDEX checks_by_task ON checks (task, event);
