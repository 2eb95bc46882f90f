"""The routes of the REST API. Importing a module adds its routes."""

from gitlab.api import accounts, ci, issues, merge_requests, notes, projects, repository

__all__ = ["accounts", "ci", "issues", "merge_requests", "notes", "projects", "repository"]
