//! Publishes an agent of another A2A server.
