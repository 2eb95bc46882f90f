
-- The pull requests that the gateway has opened, each by its own thread, with the task that it counts for.
CREATE TABLE opened_pulls (
    thread  TEXT PRIMARY KEY,
    task    TEXT NOT NULL,
    state   TEXT NOT NULL
) {clustered};
CREATE INDEX opened_pulls_by_task ON opened_pulls (task);
CREATE INDEX opened_pulls_by_state ON opened_pulls (state, thread);
