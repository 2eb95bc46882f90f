//! Typed names of forges, repositories, issues and commits.
