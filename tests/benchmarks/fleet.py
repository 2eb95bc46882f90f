"""How many tasks a second one node stores on SQLite, and one and three nodes on PostgreSQL."""

from __future__ import annotations

import asyncio
import contextlib
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from load import Connection, check
from results import Results, number
from servers import PATH, Bench, Gateway, cpu_seconds, free_port
from throwaway_gitea import TOOLS

TASKS, CONNECTIONS = 3000, 48

# With PostgreSQL's own defaults, so every commit waits for the disk. It ends when standard input closes.
SERVE = """
set -e
"$0/initdb" --pgdata=/data/db --username=hopgate --auth=trust --encoding=UTF8 --no-locale --no-sync >/dev/null
"$0/pg_ctl" start --silent --pgdata=/data/db --log=/data/log \
    --options="-p $1 -h 127.0.0.1 -c unix_socket_directories=" >&2
echo ready
read -r _
"""


@contextlib.contextmanager
def postgres(bench: Bench) -> Iterator[tuple[str, int]]:
    """The URL of a new server, and the process above all of its own. It refuses root, hence the sandbox."""
    install, port = (TOOLS / "postgres").resolve(), free_port()
    command: list[str | Path] = [TOOLS / "bin/bwrap", "--unshare-all", "--share-net", "--unshare-user"]
    command += ["--uid", "65534", "--gid", "65534", "--as-pid-1", "--die-with-parent", "--chdir", "/"]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for shown in ["/usr", "/bin", "/lib", "/lib64", "/etc", str(install)]:
        command += ["--ro-bind-try", shown, shown]
    with bench.folder() as data:
        command += ["--bind", data, "/data", "sh", "-c", SERVE, install / "bin", str(port)]
        with subprocess.Popen(
            command, env={"PATH": PATH}, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as server:
            check(server.stdout and server.stdout.readline() == b"ready\n", "PostgreSQL did not start")
            yield f"postgres://hopgate@127.0.0.1:{port}/postgres", server.pid


def cpu_below(root: int) -> float:
    """The CPU seconds of a process and of all that run below it."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    family, seconds = [root], 0.0
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
        with contextlib.suppress(OSError):
            seconds += cpu_seconds(member)
    return seconds


async def throughput(nodes: list[Gateway], database: int | None) -> list[str]:
    """Tasks a second, and the CPU milliseconds per task of the nodes and of the database."""

    async def load(tasks: int) -> list[float]:
        each = tasks // len(nodes), Connection.echo, CONNECTIONS // len(nodes)
        await asyncio.gather(*(node.agent().repeat(*each) for node in nodes))
        return [
            time.perf_counter(),
            sum(node.cpu() for node in nodes),
            cpu_below(database) if database else 0,
        ]

    before = await load(TASKS // 10)
    seconds, ours, theirs = (now - then for now, then in zip(await load(TASKS), before, strict=True))
    async with nodes[-1].agent().connected() as connection:
        stored = (await connection.call("ListTasks", {}))["totalSize"]
    check(stored == TASKS + TASKS // 10, "the last node does not see every task once", stored)
    return [
        number(TASKS / seconds),
        number(ours / TASKS * 1e3),
        number(theirs / TASKS * 1e3) if database else "",
    ]


async def fleet(bench: Bench, results: Results) -> None:
    rows = [
        ["Ledger", "Nodes", "`echo` tasks a second", "Nodes' CPU per task, ms", "Database's CPU per task, ms"]
    ]
    with bench.gateway() as alone:
        rows.append(["SQLite", "1", *await throughput([alone], None)])
    for count in (1, 3):
        with postgres(bench) as (url, database), contextlib.ExitStack() as stack:
            nodes = [stack.enter_context(bench.gateway(keys=f'database_url = "{url}"')) for _ in range(count)]
            rows.append(["PostgreSQL", str(count), *await throughput(nodes, database)])
    results.others.append(rows)
