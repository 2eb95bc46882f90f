-- What the mirror keeps of the forge. Stored webhooks are letters in the outbox.

-- One row for each entry of `forge.repos`, and one for the audit repository.
CREATE TABLE forge_watches (
    name    TEXT PRIMARY KEY,
    since   BIGINT NOT NULL,
    polled  BIGINT NOT NULL
) {clustered};

CREATE TABLE forge_openings (
    thread  TEXT PRIMARY KEY,
    author  TEXT NOT NULL,
    title   TEXT NOT NULL,
    body    TEXT NOT NULL,
    ours    BIGINT NOT NULL
);

CREATE TABLE forge_heard (
    source  TEXT PRIMARY KEY,
    body    TEXT NOT NULL
);

CREATE TABLE forge_posts (
    thread   TEXT NOT NULL,
    marker   TEXT NOT NULL,
    comment  BIGINT,
    digest   TEXT NOT NULL,
    at       BIGINT NOT NULL,
    PRIMARY KEY (thread, marker)
) {clustered};

CREATE TABLE forge_pulls (
    thread  TEXT PRIMARY KEY,
    number  BIGINT NOT NULL
) {clustered};
