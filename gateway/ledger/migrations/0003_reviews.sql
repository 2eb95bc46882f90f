-- What agents' reviews have said of a pull request, by the pull request's own thread.
CREATE TABLE review_logs (
    thread  TEXT PRIMARY KEY,
    body    TEXT NOT NULL
);
