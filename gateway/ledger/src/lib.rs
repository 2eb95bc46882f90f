//! The hopgate database: threads, tasks, events, sessions, hops and the outbox.
