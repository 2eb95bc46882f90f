"""Starts the gateway and its peers, each in a folder of its own, and reads what they cost."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from load import Agent, check
from throwaway_gitea import DIE_WITH_PARENT, TOOLS, request_json

HERE = Path(__file__).resolve().parent
PATH = f"{TOOLS / 'bin'}:/usr/bin:/bin"
HOPGATE, RUST, JS, PYTHON, PYTHON_SQLITE = "hopgate", "Rust", "JavaScript", "Python", "Python, SQLite"
START_SECONDS = 120
TOKEN = secrets.token_hex(24)
LISTENING = re.compile(r"^(?:.*listening on )?(http://[\d.]+:\d+)/?\n", re.MULTILINE)

# A port that this process holds and never listens on.
_closed = socket.socket()
_closed.bind(("127.0.0.1", 0))
NOWHERE = f"http://127.0.0.1:{_closed.getsockname()[1]}"

CONFIG = f"""
listen = "127.0.0.1:0"
data_dir = "data"
{{keys}}
[limits]
streams_per_client = 20000
max_queued = 20000
max_running = 64

[clients.bench]
token = "{TOKEN}"
requests_per_minute = 0

[agents.echo]
launcher = "echo"
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def cpu_seconds(process: int) -> float:
    """Time in user and kernel mode so far, over all threads and without child processes."""
    # The clock that clock_getcpuclockid(3) would name. /proc counts only in ticks of 10 ms.
    return time.clock_gettime(~process << 3 | 2)


class Server:
    """A process that prints its address. Nothing of the user's environment reaches it."""

    def __init__(self, command: list[str | Path], folder: Path) -> None:
        self.folder, log = folder, folder / "server.log"
        # The closed port keeps the gateway from downloading its embedding model.
        environment = {"HOME": str(folder), "PATH": PATH, "HF_ENDPOINT": NOWHERE}
        began = time.perf_counter()
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [*DIE_WITH_PARENT, *command],
                cwd=folder,
                env=environment | {"NODE_ENV": "production", "PYTHONDONTWRITEBYTECODE": "1"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        while not (address := LISTENING.search(log.read_text())):
            is_starting = self.process.poll() is None and time.perf_counter() < began + START_SECONDS
            check(is_starting, f"{command[0]} did not start", log.read_text()[-600:])
            time.sleep(0.0005)
        self.url = address[1]
        self.start_seconds = time.perf_counter() - began

    def cpu(self) -> float:
        return cpu_seconds(self.process.pid)

    def rss(self, part: str = "VmRSS") -> float:
        """Resident MiB. `RssAnon` is the part that is not mapped from files."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{part}:")[1].split()[0]) / 1024

    def agent(self, name: str = "echo") -> Agent:
        return Agent(self.url)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


class Gateway(Server):
    def agent(self, name: str = "echo") -> Agent:
        return Agent(f"{self.url}/agents/{name}", TOKEN)

    def admin_agent(self, name: str) -> Agent:
        return Agent(f"{self.url}/agents/{name}", (self.folder / "data/admin.token").read_text().strip())

    def admin(self, action: str) -> None:
        token = self.admin_agent("echo").token
        request_json("POST", f"{self.url}/admin/{action}", f"Bearer {token}", {})

    def close(self) -> None:
        self.process.terminate()
        self.process.wait(START_SECONDS)


@dataclass(frozen=True)
class Bench:
    """What every measurement is given."""

    binary: Path
    peers: list[str]
    stored: int
    # A build of the last release, for the targets that are ratios to it.
    release: Path | None = None

    @contextlib.contextmanager
    def folder(self) -> Iterator[Path]:
        # Not /tmp, which may be in memory, where a durable commit costs nothing.
        with tempfile.TemporaryDirectory(prefix="hopgate-bench-", dir="/var/tmp") as folder:
            yield Path(folder)

    @contextlib.contextmanager
    def gateway(self, tables: str = "", keys: str = "", folder: Path | None = None) -> Iterator[Gateway]:
        with contextlib.nullcontext(folder) if folder else self.folder() as home:
            command = self.command("serve", home, keys, tables)
            with contextlib.closing(Gateway(command, home)) as gateway:
                yield gateway

    def command(self, name: str, home: Path, keys: str, tables: str = "") -> list[str | Path]:
        """Writes a config, and gives the command line that uses it."""
        (home / "hopgate.toml").write_text(CONFIG.format(keys=keys) + tables)
        return [self.binary, "--config", home / "hopgate.toml", name]

    @contextlib.contextmanager
    def server(self, name: str, tables: str = "") -> Iterator[Server]:
        """A new server of this name. `tables` are for the gateway's config."""
        if name == HOPGATE:
            with self.gateway(tables) as gateway:
                yield gateway
            return
        with self.folder() as folder, contextlib.closing(Server(peer(name, folder), folder)) as server:
            yield server


def peer(name: str, folder: Path) -> list[str | Path]:
    if name == RUST:
        return [TOOLS / "bench-rust" / os.environ.get("BENCH_PROFILE", "release") / "echo-peer"]
    if name == JS:
        # Node looks for packages beside the script, so it runs a copy.
        (folder / "node_modules").symlink_to(TOOLS / "js-a2a-1/node_modules")
        return [TOOLS / "bin/node", shutil.copy(HERE / "peers/echo.mjs", folder)]
    store = [folder / "tasks.db"] if name == PYTHON_SQLITE else []
    return [TOOLS / "bench-python/bin/python", HERE / "peers/echo.py", *store]
