"""How soon a CLI starts in a large, prepared repository, and what its threads take on disk."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from load import Connection, Json, check, message, reply_of
from results import Results
from servers import PATH, Bench, Gateway, free_port
from throwaway_gitea import Gitea

TRACKED, INSTALLED, THREADS, LATER_TURNS = 20_000, 30_000, 10, 30
REPO = "acme/large"
DEFINITION = f"""
[environment]
setup = '''
for package in $(seq {INSTALLED // 100}); do
  mkdir -p node_modules/$package
  head -c 400000 /dev/urandom | split -b 4000 - node_modules/$package/
done
'''
"""
# The agent answers with the time at which it started, and whether it has the installed files.
CONFIG = """
[launchers.clock]
command = ["sh", "-c", "date +%s.%N; ls node_modules/1/aa || true"]
briefing = false

[agents.clock]
launcher = "clock"
"""
FORGE = """
[forge]
url = "http://127.0.0.1:{port}"
token = "{token}"
audit_repo = "acme/audit"
poll_interval = "0"
"""
# What the gateway and the forge tidy up after an answer must not slow the next measurement.
PAUSE_SECONDS = 1


def git(folder: Path, *arguments: str) -> float:
    """Runs git, and returns its seconds."""
    identity = ["-c", "user.name=alice", "-c", "user.email=alice@example.com", "-c", "gc.auto=0"]
    began = time.perf_counter()
    subprocess.run(
        ["git", *identity, *arguments], cwd=folder, env={"PATH": PATH}, check=True, capture_output=True
    )
    return time.perf_counter() - began


def make_repository(folder: Path) -> None:
    for number in range(TRACKED):
        file = folder / f"src/{number // 50}/{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"line of file {number}\n" * 50)
    (folder / ".gitignore").write_text("node_modules\n")
    (folder / ".hopgate.toml").write_text(DEFINITION)
    git(folder, "init", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    git(folder, "gc")


def bytes_in(folder: Path, left_out: tuple[str, ...] = ()) -> int:
    total = 0
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in left_out]
        total += sum(os.lstat(Path(parent, name)).st_blocks * 512 for name in folders + files)
    return total


async def start(connection: Connection, repo: str | None, context: str) -> float:
    """The seconds from the send to the CLI's start."""
    time.sleep(PAUSE_SECONDS)
    fields: Json = {"contextId": context, "metadata": {"hopgate": {"repo": repo} if repo else {}}}
    began = time.time()
    task = (await connection.call("SendMessage", message("go", **fields)))["task"]
    started, *installed = reply_of(task).split()
    check(bool(installed) == bool(repo), "the installed files are not where they belong", task)
    return float(started) - began


async def measure(gateway: Gateway, clone: Path, repo: str, where: str, results: Results) -> None:
    async with gateway.admin_agent("clock").connected() as clock:
        new, worktree = [], []
        for thread in range(1 + THREADS):
            new.append(await start(clock, repo, f"thread-{thread}"))
            time.sleep(PAUSE_SECONDS)
            worktree.append(git(clone, "worktree", "add", "--detach", f"{gateway.folder}/worktree-{thread}"))
        later, empty, status = [], [], []
        for _ in range(LATER_TURNS):
            later.append(await start(clock, repo, "thread-1"))
            empty.append(await start(clock, None, "empty"))
            status.append(git(gateway.folder / "worktree-1", "status"))
    title = f"A new thread's start {where}, to `git worktree add`"
    results.ratio(title, median(new[1:]) * 1e3, median(worktree[1:]) * 1e3, "ms", 2)
    title = f"A later turn's start {where}, less an empty turn's, to `git status`"
    results.ratio(title, (median(later) - median(empty)) * 1e3, median(status) * 1e3, "ms", 2)


@contextlib.contextmanager
def hosted(clone: Path) -> Iterator[str]:
    """Pushes the clone to a new Gitea, and yields the config for it."""
    gitea = Gitea(free_port())
    try:
        gitea.start()
        for name in ("audit", "large"):
            gitea.api("alice", "POST", "/orgs/acme/repos", {"name": name, "private": True})
        git(clone, "push", f"http://alice:{gitea.tokens['alice']}@127.0.0.1:{gitea.port}/{REPO}.git", "main")
        yield FORGE.format(port=gitea.port, token=gitea.tokens["gateway"])
    finally:
        gitea.stop()


async def repository(bench: Bench, results: Results) -> None:
    with bench.folder() as clone:
        make_repository(clone)
        with hosted(clone) as forge, bench.gateway(CONFIG + forge) as gateway:
            await measure(gateway, clone, REPO, "on Gitea", results)
        with bench.gateway(CONFIG) as gateway:
            await measure(gateway, clone, str(clone), "in a local repository", results)
            data = gateway.folder / "data"
            installed = bytes_in(next(data.glob("environments/*/workspace/node_modules")))
            # All but the checkouts' tracked files and git's own, which a thread has with no environment too.
            used = bytes_in(data / "environments") + bytes_in(
                data / "threads", ("src", ".git", "_branch.git")
            )
    title = f"Disk for {THREADS + 1} threads' dependencies, to the installed files"
    results.ratio(title, used / 2**20, installed / 2**20, "MiB", 1.2)
