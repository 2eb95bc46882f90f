"""A stand-in for Forgejo: the tests' real Gitea, cut down to what Forgejo's description promises.

It shows that we use no route or field that Forgejo lacks. The behaviour is still Gitea's.
"""

from pathlib import Path

from common.site import Site


def start(folder: Path, gitea: str) -> Site:
    from forgejo.site import Forgejo

    return Forgejo(gitea.rstrip("/"))
