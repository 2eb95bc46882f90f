-- On a pull request's thread: the thread that it was opened for.
ALTER TABLE threads ADD COLUMN origin TEXT;
UPDATE threads SET origin = (
    SELECT MAX(made.id) FROM forge_pulls pulls JOIN threads made ON made.id = pulls.thread
    WHERE pulls.number = threads.issue AND made.forge = threads.forge AND made.repo = threads.issue_repo
) WHERE is_pull = 1;

-- The number of the audit entry at which the thread last started over, or 0.
ALTER TABLE threads ADD COLUMN restarted BIGINT NOT NULL DEFAULT 0;
