//! Starts the servers that the tests talk to.
