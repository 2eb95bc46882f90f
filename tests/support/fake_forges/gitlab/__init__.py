"""A stateful fake of a self-managed GitLab, written from its documentation and source."""

from pathlib import Path

from common.site import Site


def start(folder: Path) -> Site:
    from gitlab.site import GitLab

    return GitLab(folder)
