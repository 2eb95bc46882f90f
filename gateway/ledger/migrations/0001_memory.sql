-- Long-term memory. `source` is JSON: who wrote the row, and in which task.

-- A scope gets its row with its first note.
CREATE TABLE note_scopes (
    id     {serial_key},
    name   TEXT NOT NULL UNIQUE,
    notes  BIGINT NOT NULL
);

CREATE TABLE notes (
    id          {serial_key},
    scope       TEXT NOT NULL,
    topic       TEXT,
    text        TEXT NOT NULL,
    digest      TEXT NOT NULL,
    source      TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    UNIQUE (scope, digest)
);
CREATE INDEX notes_by_topic ON notes (scope, topic) WHERE topic IS NOT NULL;

-- Little-endian 32-bit floats. They can always be made again from the notes.
CREATE TABLE note_vectors (
    seq     {serial_key},
    note    BIGINT NOT NULL UNIQUE,
    scope   TEXT NOT NULL,
    model   TEXT NOT NULL,
    vector  {bytes} NOT NULL
);
CREATE INDEX note_vectors_by_scope ON note_vectors (scope, model, seq);

-- A fact holds from valid_from, and no longer at valid_until. The keys are the three parts in lower case.
CREATE TABLE facts (
    id            {serial_key},
    scope         TEXT NOT NULL,
    subject       TEXT NOT NULL,
    relation      TEXT NOT NULL,
    object        TEXT NOT NULL,
    subject_key   TEXT NOT NULL,
    relation_key  TEXT NOT NULL,
    object_key    TEXT NOT NULL,
    valid_from    BIGINT NOT NULL,
    valid_until   BIGINT,
    source        TEXT NOT NULL,
    ended_by      TEXT NOT NULL,
    created_at    BIGINT NOT NULL
);
CREATE INDEX facts_by_subject ON facts (scope, subject_key, relation_key);

{note_words}
{note_pgvectors}
