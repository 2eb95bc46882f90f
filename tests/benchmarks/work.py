"""Real work with Claude Code: from a mention to a pull request, and how many turns a machine holds."""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from load import Connection, check, message, reply_of
from repository import PAUSE_SECONDS, REPO, git, make_repository
from results import Results, number
from servers import HERE, Bench, Server, free_port
from throwaway_gitea import Gitea
from turns import CLAUDE, CLAUDE_AGENT, KEY, run_directly

ROUNDS = 5
STAND_IN = HERE.parent / "support/model_stand_in.py"
MODEL_CALL, NEW_PULL = rb"POST /v1/messages[ ?]", rb"POST /api/v1/repos/\S+/pulls "
FORGE = f"""
[forge]
url = "http://127.0.0.1:{{port}}"
token = "{{token}}"
webhook_secret = "a-secret-for-the-benchmark"
audit_repo = "acme/audit"
repos = ["{REPO}"]
people = ["alice"]
poll_interval = "0"
"""
# Turns are added until only this share of the machine's memory is left.
RESERVE = 0.2
MOST_TURNS = 64


class Tap:
    """Passes bytes on unchanged, and notes when requests of one kind began and were last answered."""

    def __init__(self, port: int, request: bytes) -> None:
        self.upstream, self.request, self.port = port, re.compile(request), 0
        self.asked: list[float] = []
        self.answered = 0.0

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[Tap]:
        with contextlib.closing(await asyncio.start_server(self.serve, "127.0.0.1", 0)) as server:
            self.port = server.sockets[0].getsockname()[1]
            yield self

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", self.upstream)
        is_ours = False

        async def ask() -> None:
            nonlocal is_ours
            with contextlib.closing(requests):
                while data := await reader.read(1 << 16):
                    if re.match(rb"[A-Z]+ /\S* HTTP/1", data):
                        is_ours = bool(self.request.match(data))
                        self.asked += [time.perf_counter()] * is_ours
                    requests.write(data)

        async def answer() -> None:
            with contextlib.closing(writer):
                while data := await answers.read(1 << 16):
                    if is_ours:
                        self.answered = time.perf_counter()
                    writer.write(data)

        with contextlib.suppress(OSError, asyncio.CancelledError):
            await asyncio.gather(ask(), answer())

    async def reset(self) -> None:
        await asyncio.sleep(PAUSE_SECONDS)
        self.asked, self.answered = [], 0.0


def claude_config(url: str) -> str:
    return CLAUDE_AGENT.format(program=json.dumps(CLAUDE, ensure_ascii=False), url=url, key=KEY)


def request(name: str) -> str:
    return f"RUN ls node_modules/1/aa; echo changed >{name}"


def by_hand(gitea: Gitea, clone: Path, folder: Path, model: str) -> None:
    """What a person would do for the same pull request, but for installing the dependencies."""
    name = folder.name
    git(clone, "worktree", "add", "-b", name, str(folder))
    run_directly(model, request(name), folder, "--allowedTools=Bash")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "A change")
    git(folder, "push", "origin", name)
    gitea.api("alice", "POST", f"/repos/{REPO}/pulls", {"head": name, "base": "main", "title": name})


async def mention(bench: Bench, results: Results) -> None:
    gitea = Gitea(free_port())
    async with contextlib.AsyncExitStack() as stack:
        clone, scratch = stack.enter_context(bench.folder()), stack.enter_context(bench.folder())
        stack.callback(gitea.stop)
        gitea.start()
        make_repository(clone)
        for name in ("audit", "large"):
            gitea.api("alice", "POST", "/orgs/acme/repos", {"name": name, "private": True})
        origin = f"http://alice:{gitea.tokens['alice']}@127.0.0.1:{gitea.port}/{REPO}.git"
        git(clone, "remote", "add", "origin", origin)
        git(clone, "push", "origin", "main")
        stand_in = stack.enter_context(contextlib.closing(Server([sys.executable, STAND_IN], scratch)))
        model = Tap(int(stand_in.url.rsplit(":", 1)[1]), MODEL_CALL)
        forge = Tap(gitea.port, NEW_PULL)
        for tap in (model, forge):
            await stack.enter_async_context(tap.listening())
        url = f"http://127.0.0.1:{model.port}"
        config = claude_config(url) + FORGE.format(port=forge.port, token=gitea.tokens["gateway"])
        gateway = stack.enter_context(bench.gateway(config))
        hook = {"url": f"{gateway.url}/forge/webhook", "content_type": "json"}
        hook["secret"] = "a-secret-for-the-benchmark"
        new_hook = {"type": "gitea", "active": True, "events": ["issues"], "config": hook}
        gitea.api("alice", "POST", f"/repos/{REPO}/hooks", new_hook)

        ours, direct = [], []
        for round_ in range(1 + ROUNDS):
            await model.reset()
            await forge.reset()
            began, issue = time.perf_counter(), {"title": "A change", "body": f"@claude {request('new')}"}
            opened = await asyncio.to_thread(gitea.api, "alice", "POST", f"/repos/{REPO}/issues", issue)
            while not forge.answered:
                await asyncio.sleep(0.05)
            ours.append((model.asked[0] - began, forge.answered - model.answered))
            await asyncio.sleep(PAUSE_SECONDS)
            path = f"/repos/{REPO}/pulls/{opened['number'] + 1}/files"
            files = await asyncio.to_thread(gitea.api, "alice", "GET", path)
            check([file["filename"] for file in files] == ["new"], "the pull request is wrong", files)

            await model.reset()
            began = time.perf_counter()
            await asyncio.to_thread(by_hand, gitea, clone, scratch / f"by-hand-{round_}", url)
            direct.append((model.asked[0] - began, time.perf_counter() - model.answered))
    rows = [["In a prepared repository", "hopgate, ms", "By hand, ms", "Ratio"]]
    titles = ["From the mention to the first model call", "From the last model answer to the pull request"]
    for part, title in enumerate(titles):
        through, beside = (median(times[part] for times in side[1:]) * 1e3 for side in (ours, direct))
        rows.append(
            [title, number(through), number(beside), f"{number(through / beside)}\N{MULTIPLICATION SIGN}"]
        )
    results.others.append(rows)


def mebibytes(file: str, field: str) -> float:
    return int(Path(file).read_text().split(f"\n{field}:")[-1].removeprefix(f"{field}:").split()[0]) / 1024


def descendants(process: int) -> list[int]:
    children: list[int] = []
    for listed in Path(f"/proc/{process}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += map(int, listed.read_text().split())
    return children + [each for child in children for each in descendants(child)]


def shared_out(process: int) -> float:
    """A process's MiB, with each shared page divided among those that map it."""
    try:
        return mebibytes(f"/proc/{process}/smaps_rollup", "Pss")
    except (OSError, IndexError):
        return 0


def is_sandbox(process: int) -> bool:
    with contextlib.suppress(OSError):
        line = Path(f"/proc/{process}/cmdline").read_bytes()
        return b"__sandbox-init" in line or b"kill -KILL 0" in line
    return False


async def crowd(bench: Bench, results: Results) -> None:
    total = mebibytes("/proc/meminfo", "MemTotal")
    async with contextlib.AsyncExitStack() as stack:
        scratch = stack.enter_context(bench.folder())
        gate = scratch / "open"
        stand_in = stack.enter_context(contextlib.closing(Server([sys.executable, STAND_IN], scratch)))
        config = claude_config(stand_in.url) + f"read_paths = [{json.dumps(str(scratch))}]\n"
        config += 'env = { BASH_DEFAULT_TIMEOUT_MS = "800000", BASH_MAX_TIMEOUT_MS = "800000" }\n'
        gateway = stack.enter_context(bench.gateway(config))
        text = f"RUN : >waiting; until [ -e {gate} ]; do sleep 2; done; echo released"

        async def turn(connection: Connection) -> None:
            task = (await connection.call("SendMessage", message(text)))["task"]
            check("released" in reply_of(task), "a turn's answer is wrong", task)

        turns: list[asyncio.Task[None]] = []
        while len(turns) < MOST_TURNS and mebibytes("/proc/meminfo", "MemAvailable") > total * RESERVE:
            connection = await stack.enter_async_context(gateway.agent("claude").connected())
            turns.append(asyncio.create_task(turn(connection)))
            while len(list(gateway.folder.glob("data/threads/*/*/workspace/waiting"))) < len(turns):
                for ended in filter(asyncio.Task.done, turns):
                    check(False, "a turn ended early", ended.exception())
                await asyncio.sleep(0.05)
        processes = descendants(gateway.process.pid)
        own = shared_out(gateway.process.pid) + sum(map(shared_out, filter(is_sandbox, processes)))
        used = shared_out(gateway.process.pid) + sum(map(shared_out, processes))
        gate.touch()
        await asyncio.gather(*turns)
    each = used / len(turns)
    figures = {
        "Claude Code turns at once": str(len(turns)),
        "MiB for each": number(each),
        "Share of the gateway and its sandboxes' own processes": f"{number(own / used * 100)}%",
        f"At that rate, turns in {1 - RESERVE:.0%} of {total / 1024:.0f} GiB": str(
            int(total * (1 - RESERVE) / each)
        ),
    }
    results.others.append([list(figures), list(figures.values())])
