"""Does what `docker compose` would with the example, as the real Compose reads it.

The gateway runs from the assembled image. Gitea's and PostgreSQL's images cannot be pulled here, so
their real programs run on this machine's system, after the set-up that those images' entry points do.
All share one loopback.
"""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from assemble_image import PROJECT, SYSTEM_PATH, Image, run
from enter_image import Container

TOOLS = (PROJECT / ".tools").resolve()
PATIENCE = int(os.environ.get("HOPGATE_TEST_PATIENCE", "180"))
NOBODY = 65534

POSTGRES = """
export PGDATA=/var/lib/postgresql/data PGHOST=/tmp
initdb --username=postgres --pwfile="$POSTGRES_PASSWORD_FILE" --auth-local=trust --auth-host=scram-sha-256 \
    --encoding=UTF8 --no-locale --no-sync
pg_ctl start --options="-h '' -k /tmp"
for file in /docker-entrypoint-initdb.d/*.sql; do
    psql -v ON_ERROR_STOP=1 --username=postgres --file="$file"
done
pg_ctl stop
exec postgres -k /tmp
"""

T = TypeVar("T")


def eventually(what: str, probe: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.4)
    return found


def finished(command: list[str]) -> subprocess.CompletedProcess[str]:
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, input="", text=True, timeout=PATIENCE, env={"PATH": SYSTEM_PATH}, **pipes)


@dataclass
class Running:
    container: Container
    process: subprocess.Popen[bytes]

    def pid(self) -> int:
        """Its process 1."""
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children")

        def child() -> str:
            assert self.process.poll() is None, "the container has exited"
            return children.read_text()

        return int(eventually("the container's process 1", child))

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return finished(self.container.join(self.pid(), list(command)))


class Compose:
    def __init__(self, example: Path, image: Image, folder: Path) -> None:
        self.example, self.image, self.folder = example, image, folder
        self.model = json.loads(self.real("config", "--format=json"))
        self.services: dict[str, Any] = self.model["services"]
        self.settings = image.settings()
        self.running: dict[str, Running] = {}
        # What the test adds to the gateway's container.
        self.mounts: list[tuple[Path, str, str]] = []
        self.environment: list[str] = []
        (folder / "hosts").write_text(f"127.0.0.1 localhost {' '.join(self.services)}\n")

    def real(self, *arguments: str) -> str:
        """The real Compose, with no engine to find."""
        command = [str(TOOLS / "docker-compose/bin/docker-compose"), *arguments]
        environment = {"HOME": str(self.folder), "DOCKER_HOST": f"unix://{self.folder}/no-engine"}
        done = subprocess.run(command, cwd=self.example, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done
        return done.stdout

    def do(self, line: str, *, code: int = 0) -> str:
        """Carries out a `docker compose` command, and gives what it prints."""
        verb, *words = shlex.split(line.removeprefix("docker compose "))
        flags = []
        while words and words[0].startswith("-"):
            flags.append(words.pop(0))
        self.real(verb, *flags, "--help")
        if verb == "up":
            for name in words or self.services:
                self.up(name)
            return ""
        name, *command = words
        if verb == "run":
            # Without this flag, Gitea could not reach the container by the service's name.
            assert command[0] != "init" or "--use-aliases" in flags
            self._up_dependencies(name)
            done = finished(self._container(name).start([*self.settings["Entrypoint"], *command]))
        else:
            assert verb == "exec", line
            done = self.running[name].run(*command)
        assert done.returncode == code, f"{line}\n{done.stdout}"
        return done.stdout

    def up(self, name: str) -> None:
        if name in self.running:
            return
        self._up_dependencies(name)
        container = self._container(name)
        command = {"gitea": ["gitea", "web"], "postgres": ["sh", "-ec", POSTGRES]}.get(name)
        with (self.folder / f"{name}.log").open("ab") as log:
            line = container.start(command or self.settings["Entrypoint"] + self.settings["Cmd"])
            process = subprocess.Popen(
                line, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={"PATH": SYSTEM_PATH}
            )
        started = self.running[name] = Running(container, process)
        check = self.services[name].get("healthcheck", {}).get("test", [])[1:] or self.image.health_check
        assert check, f"{name} has no health check"

        def is_healthy() -> bool:
            # Until then the process is still in our file system.
            if Path(f"/proc/{started.pid()}").stat().st_uid != container.user:
                return False
            done = started.run(*check)
            assert done.returncode != 127, done.stdout
            return done.returncode == 0

        eventually(f"{name} to be healthy", is_healthy)

    def end(self, name: str, how: signal.Signals) -> int:
        """Signals the container's process 1, and gives its exit code."""
        running = self.running.pop(name)
        os.kill(running.pid(), how)
        return running.process.wait(PATIENCE)

    def log(self, name: str) -> str:
        file = self.folder / f"{name}.log"
        return file.read_text(errors="replace") if file.exists() else ""

    def _up_dependencies(self, name: str) -> None:
        for other in self.services[name].get("depends_on", {}):
            self.up(other)

    def _container(self, name: str) -> Container:
        service = self.services[name]
        container = self._gateway(service) if "build" in service else self._stand_in(name)
        container.environment += [f"{key}={value}" for key, value in service["environment"].items()]
        container.mounts.append((self.folder / "hosts", "/etc/hosts", "ro"))
        for secret in service["secrets"]:
            container.mounts.append(
                (Path(self.model["secrets"][secret["source"]]["file"]), secret["target"], "ro")
            )
        for volume in service["volumes"]:
            source = Path(volume["source"]) if volume["type"] == "bind" else self._volume(volume, container)
            container.mounts.append((source, volume["target"], "ro" if volume.get("read_only") else "rw"))
        if name == "gitea":
            settings = self.folder / "volume-gitea-config/conf/app.ini"
            settings.parent.mkdir()
            settings.write_text(self._app_ini(container))
            os.chown(settings, NOBODY, NOBODY)
        return container

    def _gateway(self, service: dict[str, Any]) -> Container:
        container = Container.of(self.image.bundle)
        container.mounts += self.mounts
        container.environment += self.environment
        container.tmpfs, container.read_only = service.get("tmpfs", []), service.get("read_only", False)
        container.no_new_privileges = "no-new-privileges=true" in service["security_opt"]
        if "systempaths=unconfined" in service["security_opt"]:
            container.protected = []
        if service.get("cap_drop") == ["ALL"]:
            container.capabilities = "-all"
        return container

    def _stand_in(self, name: str) -> Container:
        root = self.folder / f"root-{name}"
        root.mkdir()
        (root / "etc").mkdir()
        (root / "etc/passwd").write_text(f"nobody:x:{NOBODY}:{NOBODY}::/tmp:/bin/sh\n")
        container = Container(root, NOBODY, NOBODY, tmpfs=["/tmp"])
        postgres = (TOOLS / "postgres").resolve()
        system = [Path(it) for it in ("/usr", "/bin", "/sbin", "/lib", "/lib64") if Path(it).exists()]
        container.mounts = [(path, str(path), "ro") for path in [*system, postgres]]
        container.mounts.append((TOOLS / "bin/gitea", "/app/gitea", "ro"))
        container.environment = [f"PATH=/app:{postgres}/bin:{SYSTEM_PATH}", "HOME=/tmp", "USER=nobody"]
        container.environment += ["GITEA_WORK_DIR=/var/lib/gitea", "GITEA_CUSTOM=/etc/gitea"]
        return container

    def _volume(self, volume: dict[str, Any], container: Container) -> Path:
        """A new named volume is a copy of the image's folder, or else an empty one of root's."""
        path, seed = self.folder / f"volume-{volume['source']}", container.root / volume["target"].lstrip("/")
        if not path.exists():
            if seed.exists():
                run("cp", "--archive", seed, path)
            else:
                path.mkdir()
            if container.user == NOBODY:
                os.chown(path, NOBODY, NOBODY)
        return path

    def _app_ini(self, container: Container) -> str:
        """Gitea's settings, from the variables `GITEA__SECTION__KEY` and `GITEA__SECTION__KEY__FILE`."""
        files = {place: source for source, place, _ in container.mounts}
        text = "RUN_USER = nobody\n"
        for name, value in self.services["gitea"]["environment"].items():
            _, section, key, *is_file = name.split("__")
            text += f"[{section}]\n{key} = {files[value].read_text() if is_file else value}\n"
        return text
