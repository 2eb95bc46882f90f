"""A fake of github.com and of Enterprise Server, held against GitHub's published descriptions."""

from pathlib import Path

from github.front import GitHub


def start(folder: Path, enterprise: bool) -> GitHub:
    return GitHub(folder, enterprise)
