"""Starts a PostgreSQL server, and reads what it costs."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

from load import check
from servers import PATH, Bench, cpu_seconds, free_port
from throwaway_gitea import TOOLS

URL = "postgres://hopgate@127.0.0.1:{}/postgres"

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
def postgres(bench: Bench) -> Iterator[tuple[int, int]]:
    """The port of a new server, and the process above all of its own. It refuses root, hence the sandbox."""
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
            yield port, server.pid


def url_key(port: int) -> str:
    """The line of a gateway's config that names the server."""
    return f'database_url = "{URL.format(port)}"'


def vacuum(port: int) -> None:
    """Brings the planner's statistics up to date, and writes all changes to the disk."""
    command: list[str | Path] = [TOOLS / "postgres/bin/psql", URL.format(port)]
    command += ["--quiet", "--no-psqlrc", "--command=VACUUM ANALYZE", "--command=CHECKPOINT"]
    subprocess.run(command, env={"PATH": PATH}, check=True)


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
