-- What several nodes on one ledger need. A single gateway leaves these tables empty.

-- A row is a lease. A node that has none can write nothing.
CREATE TABLE nodes (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    agents      TEXT NOT NULL,
    expires_at  BIGINT NOT NULL
);

-- What only one node may do at a time, such as delivering an outbox lane. A hold ends with its node's lease.
CREATE TABLE holds (
    name  TEXT PRIMARY KEY,
    node  TEXT NOT NULL
);

CREATE {unlogged} TABLE rates (
    client  TEXT PRIMARY KEY,
    due_at  BIGINT NOT NULL
);

-- A thread's commits, so that any node can go on with its branch.
CREATE TABLE branches (
    thread  TEXT PRIMARY KEY,
    refs    TEXT NOT NULL,
    pack    {bytes} NOT NULL
);
