-- The state of workflows. A run has the id of its first task, and `task` is the one that drives it now.

CREATE TABLE workflow_runs (
    id        TEXT PRIMARY KEY,
    thread    TEXT NOT NULL,
    workflow  TEXT NOT NULL,
    task      TEXT NOT NULL UNIQUE,
    body      TEXT NOT NULL
);
CREATE INDEX workflow_runs_by_thread ON workflow_runs (thread, workflow, id);
