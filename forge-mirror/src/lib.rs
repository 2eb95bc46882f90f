//! Gitea client, webhook verification, summons parser and comment rendering.
