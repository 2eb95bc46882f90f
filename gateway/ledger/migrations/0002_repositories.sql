-- Which forge a thread is on, and which repository of those that have had its name. '' is the forge of `[forge]`.

ALTER TABLE threads ADD COLUMN forge TEXT NOT NULL DEFAULT '';
-- The forge's id of `issue_repo`, once it is known.
ALTER TABLE threads ADD COLUMN repo_id BIGINT;

DROP INDEX threads_by_issue;
CREATE UNIQUE INDEX threads_by_issue ON threads (forge, issue_repo, issue) WHERE issue IS NOT NULL;
-- With `issue IS NOT NULL`, SQLite would prefer the index above, and read all of a repository's threads at each claim.
CREATE INDEX threads_without_repo_id ON threads (forge, issue_repo) WHERE coalesce(issue, 0) > 0 AND repo_id IS NULL;

-- What a thread had before its repository's name passed to another. That repository may only have been renamed.
CREATE TABLE parted_threads (
    thread     TEXT PRIMARY KEY,
    repo_id    BIGINT NOT NULL,
    issue      BIGINT NOT NULL,
    issue_url  TEXT,
    is_pull    BIGINT NOT NULL,
    pull       BIGINT
) {clustered};
CREATE INDEX parted_threads_by_repo ON parted_threads (repo_id);

-- The repository that has each name now. `generation` counts how often the name has passed to another.
CREATE TABLE forge_repos (
    forge       TEXT NOT NULL,
    path        TEXT NOT NULL,
    repo_id     BIGINT NOT NULL,
    generation  BIGINT NOT NULL,
    PRIMARY KEY (forge, path)
) {clustered};

-- The tasks that each person has asked for lately, by the forge's clock, and the notices that the limit was reached.
CREATE TABLE forge_mentions (
    person     TEXT NOT NULL,
    at         BIGINT NOT NULL,
    is_notice  BIGINT NOT NULL
);
CREATE INDEX forge_mentions_by_person ON forge_mentions (person, at);

-- The client whose `max_queued` a task counts against. Older rows go by their author, as they did.
ALTER TABLE tasks ADD COLUMN client TEXT;
UPDATE tasks SET client = author WHERE settled_at IS NULL;
-- Finds what is next in a thread, however long that is.
CREATE INDEX tasks_open_by_thread ON tasks (thread, live, id) WHERE settled_at IS NULL;
