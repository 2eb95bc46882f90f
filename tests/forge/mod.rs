//! The mirror and summonses against a real Gitea.
