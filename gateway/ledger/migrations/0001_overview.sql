-- What keeps the dashboard's reads short in a large ledger.

CREATE INDEX tasks_by_worker ON tasks (worker, settled_at) WHERE settled_at IS NOT NULL;
