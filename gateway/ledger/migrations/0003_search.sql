-- Settled tasks that the search index lacks, or has with old members or an old repository. `mark` changes whenever a
-- task is added again, which tells an indexer that what it has read is out of date.
CREATE TABLE search_backlog (
    task  TEXT PRIMARY KEY,
    mark  BIGINT NOT NULL
) {clustered};
INSERT INTO search_backlog SELECT id, 0 FROM tasks WHERE settled_at IS NOT NULL;

{search_index}
