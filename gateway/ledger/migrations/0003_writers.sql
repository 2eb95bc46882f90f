-- What lets the writes of different threads run side by side on PostgreSQL.

-- Each writer adds to rows of its own, and a total is their sum.
CREATE TABLE spend_by_slot (
    account   TEXT NOT NULL,
    day       BIGINT NOT NULL,
    turns     BIGINT NOT NULL,
    tokens    BIGINT NOT NULL,
    cost_usd  DOUBLE PRECISION NOT NULL,
    slot      BIGINT NOT NULL,
    PRIMARY KEY (account, day, slot)
) {clustered};
INSERT INTO spend_by_slot SELECT account, day, turns, tokens, cost_usd, 0 FROM spend;
DROP TABLE spend;
ALTER TABLE spend_by_slot RENAME TO spend;

-- `channel` is where a node listens. An older version names none, so one that was frozen during the upgrade gets no
-- new lease, and its error has the constraint's name.
DROP TABLE nodes;
CREATE TABLE nodes (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    agents      TEXT NOT NULL,
    expires_at  BIGINT NOT NULL,
    channel     TEXT CONSTRAINT stop_this_node_and_upgrade_hopgate CHECK (channel IS NOT NULL)
);

-- The channels of the nodes that have a reader of an open task's log.
CREATE TABLE followers (
    task     TEXT NOT NULL,
    channel  TEXT NOT NULL,
    PRIMARY KEY (task, channel)
) {clustered};
