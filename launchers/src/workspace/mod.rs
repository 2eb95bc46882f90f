//! Git mirrors, checkouts and commits.
