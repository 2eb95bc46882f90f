-- How many rows of `listings` fall into the `span` milliseconds from `start`. Each is counted once for each of three
-- spans. A count is the sum over `slot`, so that writers need not share a row.
CREATE TABLE listing_counts (
    reader  TEXT NOT NULL,
    span    BIGINT NOT NULL,
    agent   TEXT NOT NULL,
    state   TEXT NOT NULL,
    start   BIGINT NOT NULL,
    slot    BIGINT NOT NULL,
    tasks   BIGINT NOT NULL,
    PRIMARY KEY (reader, span, agent, state, start, slot)
) {clustered};

INSERT INTO listing_counts SELECT reader, 4096, agent, state, at - at % 4096, 0, COUNT(*)
    FROM listings GROUP BY 1, 3, 4, 5;
INSERT INTO listing_counts SELECT reader, 4194304, agent, state, start - start % 4194304, 0, SUM(tasks)
    FROM listing_counts WHERE span = 4096 GROUP BY 1, 3, 4, 5;
INSERT INTO listing_counts SELECT reader, 4294967296, agent, state, start - start % 4294967296, 0, SUM(tasks)
    FROM listing_counts WHERE span = 4194304 GROUP BY 1, 3, 4, 5;

DROP TABLE listing_totals;
