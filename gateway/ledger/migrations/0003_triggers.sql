
-- What became of each trigger's latest events. That an event has fired is remembered in `repeats`.
CREATE TABLE trigger_events (
    name    TEXT NOT NULL,
    digest  TEXT NOT NULL,
    at      BIGINT NOT NULL,
    what    TEXT NOT NULL,
    task    TEXT,
    reason  TEXT,
    PRIMARY KEY (name, digest)
);
