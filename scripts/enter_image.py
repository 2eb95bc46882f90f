"""Runs a command as process 1 of an unpacked image, with util-linux in place of a container runtime.

It has an engine's namespaces, mounts, user and capabilities, but no cgroup, seccomp filter or network.
"""

from __future__ import annotations

import json
import os
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

# Of the capabilities that an engine gives by default, those that installing packages needs.
USUAL_CAPABILITIES = "-all,+chown,+dac_override,+fowner,+fsetid,+setgid,+setuid"
DEVICES = ["null", "zero", "full", "random", "urandom", "tty"]
LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"} | {
    name: f"/proc/self/fd/{number}" for number, name in enumerate(["stdin", "stdout", "stderr"])
}


def become_root(*flags: str) -> None:
    """Restarts this program under `unshare FLAGS`. An ordinary user becomes root over their subuids."""
    if os.environ.pop("HOPGATE_UNSHARED", None):
        os.umask(0o022)
        return
    user = ["--map-auto", "--map-root-user"] if os.geteuid() else []
    environment = os.environ | {"HOPGATE_UNSHARED": "1"}
    os.execvpe("unshare", ["unshare", *user, *flags, sys.executable, "-B", *sys.argv], environment)


@dataclass
class Container:
    root: Path
    user: int
    group: int
    environment: list[str] = field(default_factory=list)
    folder: str = "/"
    # Each is a path of ours, its place in the container, and `ro` or `rw`.
    mounts: list[tuple[Path, str, str]] = field(default_factory=list)
    tmpfs: list[str] = field(default_factory=list)
    # The parts of /proc that are made read-only.
    protected: list[str] = field(default_factory=list)
    capabilities: str = USUAL_CAPABILITIES
    no_new_privileges: bool = False
    read_only: bool = False

    @staticmethod
    def of(bundle: Path) -> Container:
        """With the user, environment and folder that umoci read from the image."""
        config = json.loads((bundle / "config.json").read_text())
        process = config["process"]
        user, group = process["user"]["uid"], process["user"]["gid"]
        protected = config["linux"]["readonlyPaths"]
        return Container(bundle / "rootfs", user, group, process["env"], process["cwd"], protected=protected)

    def start(self, command: list[str]) -> list[str]:
        """The command line that starts the container. Its only child is the container's process 1."""
        steps = [["mount", "--bind", str(self.root), str(self.root)], ["cd", str(self.root)]]
        steps += [["mkdir", "-p", "proc", "dev"], ["mount", "-t", "proc", "proc", "proc"]]
        steps += [["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "dev"], ["mkdir", "dev/pts"]]
        steps += [["mount", "-t", "devpts", "-o", "newinstance,ptmxmode=666", "devpts", "dev/pts"]]
        steps += [["ln", "-s", target, f"dev/{name}"] for name, target in LINKS.items()]
        for place in ["/dev/shm", *self.tmpfs]:
            steps += [["mkdir", "-p", f".{place}"]]
            steps += [["mount", "-t", "tmpfs", "-o", "noexec,nosuid,nodev", "tmpfs", f".{place}"]]
        devices = [(Path("/dev", name), f"/dev/{name}", "rw") for name in DEVICES]
        for source, place, mode in devices + self.mounts:
            steps += [["mkdir", "-p", f".{place if source.is_dir() else Path(place).parent}"]]
            steps += [] if source.is_dir() else [["touch", f".{place}"]]
            steps += [["mount", "--rbind", "-o", mode, str(source), f".{place}"]]
        steps += [
            ["mount", "--bind", "-o", "ro", f".{it}", f".{it}"] for it in self.protected if Path(it).exists()
        ]
        steps += [["mount", "-o", "remount,bind,ro", "."]] if self.read_only else []
        steps += [["pivot_root", ".", "."], ["umount", "--no-mtab", "--lazy", "."]]
        steps += [["exec", *self._as_user(command)]]
        script = "\n".join(map(shlex.join, steps))
        return ["unshare", "--mount", "--ipc", "--uts", "--pid", "--kill-child", "sh", "-ec", script]

    def join(self, pid: int, command: list[str]) -> list[str]:
        """The command line for one more process in the container whose process 1 is `pid`."""
        return ["nsenter", f"--target={pid}", "--mount", "--ipc", "--uts", "--pid", *self._as_user(command)]

    def _as_user(self, command: list[str]) -> list[str]:
        flags = [f"--reuid={self.user}", f"--regid={self.group}", "--clear-groups"]
        flags += [f"--bounding-set={self.capabilities}", *["--no-new-privs"] * self.no_new_privileges]
        return ["setpriv", *flags, "env", "-i", f"--chdir={self.folder}", *self.environment, *command]
