"""Assembles the Containerfile's last stage without a container engine, as an OCI image that umoci writes.

    assemble_image.py base FOLDER             a minimal Debian, which stands in for the image in `FROM`
    assemble_image.py packages BASE FOLDER    that and the instructions before the first `COPY`
    assemble_image.py pin                     those instructions, by which setup.sh knows when to repeat them

Both steps use this machine's apt sources. The tests add the rest, with no network, through `finish`.
An instruction or flag that is not known here is an error, so none is ignored.
"""

from __future__ import annotations

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from enter_image import Container, become_root

PROJECT = Path(__file__).resolve().parent.parent
SUITE = "bookworm"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
UMOCI_FLAGS = {"USER": "user", "WORKDIR": "workingdir", "VOLUME": "volume", "EXPOSE": "exposedports"}

Instruction = tuple[str, str]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def stages() -> list[list[Instruction]]:
    text = re.sub(r"(?m)^\s*#.*\n", "", (PROJECT / "Containerfile").read_text()).replace("\\\n", "")
    found: list[list[Instruction]] = []
    for line in filter(str.strip, text.splitlines()):
        word, rest = line.split(maxsplit=1)
        if word == "FROM":
            found.append([])
        found[-1].append((word, rest))
    return found


def last_stage() -> tuple[list[Instruction], list[Instruction]]:
    """Its instructions after `FROM`, split at the first `COPY`."""
    (_, base), *rest = stages()[-1]
    if base != f"debian:{SUITE}-slim":
        sys.exit(f"the Containerfile starts from {base}, and {__file__} stands in for Debian {SUITE}")
    first_copy = [word for word, _ in rest].index("COPY")
    return rest[:first_copy], rest[first_copy:]


@dataclass
class Image:
    """An OCI layout, and its file system unpacked in `bundle`."""

    layout: Path
    bundle: Path
    health_check: list[str] | None = None

    def umoci(self, command: str, *arguments: str | Path) -> None:
        run("umoci", "--log=error", *command.split(), f"--image={self.layout}:latest", *arguments)

    def settings(self) -> Any:
        """The `config` of the image's configuration, with `User`, `Entrypoint` and so on."""

        def read(descriptor: dict[str, str]) -> Any:
            return json.loads((self.layout / "blobs" / descriptor["digest"].replace(":", "/")).read_text())

        (manifest,) = json.loads((self.layout / "index.json").read_text())["manifests"]
        return read(read(manifest)["config"])["config"]

    def unpack(self) -> None:
        shutil.rmtree(self.bundle, ignore_errors=True)
        self.umoci("unpack", self.bundle)

    def apply(self, instructions: list[Instruction], stand_ins: dict[str, Path]) -> None:
        """Adds one layer with the instructions' files, and then their settings."""
        self.unpack()
        settings: list[str] = []
        for word, rest in instructions:
            if word == "RUN" and not settings:
                self._run(rest)
            elif word == "COPY" and not settings:
                self._copy(rest, stand_ins)
            elif word == "ENV":
                settings += [f"--config.env={pair}" for pair in shlex.split(rest)]
            elif word in ("ENTRYPOINT", "CMD"):
                settings += [f"--config.{word.lower()}={part}" for part in json.loads(rest)]
            elif word == "HEALTHCHECK":
                # The OCI format has no place for it.
                self.health_check = json.loads(rest.split(" CMD ", 1)[1])
            elif word in UMOCI_FLAGS:
                settings.append(f"--config.{UMOCI_FLAGS[word]}={rest}")
            else:
                sys.exit(f"{__file__} does not know `{word}` at this place in the Containerfile")
        self.umoci("repack", self.bundle)
        self.umoci("config", *settings)

    def _run(self, script: str) -> None:
        container = Container.of(self.bundle)
        container.environment += [f"{k}={v}" for k, v in os.environ.items() if k.lower().endswith("_proxy")]
        container.mounts = [(Path(file), file, "ro") for file in ("/etc/hosts", "/etc/resolv.conf")]
        command = container.start(["/bin/sh", "-c", script])
        done = subprocess.run(command, input="", capture_output=True, text=True, env={"PATH": SYSTEM_PATH})
        if done.returncode:
            sys.exit(f"RUN {script}\n{done.stdout}{done.stderr}")

    def _copy(self, arguments: str, stand_ins: dict[str, Path]) -> None:
        *flags, source, target = arguments.split()
        (stage,) = [stand_ins[flag.removeprefix("--from=")] for flag in flags] or [PROJECT]
        old, new = stage / source.lstrip("/"), self.bundle / "rootfs" / target.lstrip("/")
        new.parent.mkdir(parents=True, exist_ok=True)
        run("cp", "--recursive", "--no-dereference", "--preserve=mode", "--no-target-directory", old, new)


def make_base(folder: Path) -> None:
    dump = run("apt-config", "dump", "Acquire").splitlines()
    options = [f"--aptopt={line}" for line in dump if re.match(r"Acquire::(Check-|https?::Proxy)", line)]
    # On another system, mmdebstrap takes Debian's own mirrors.
    own = run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main", "Origin: Debian")
    is_suite = platform.freedesktop_os_release().get("VERSION_CODENAME") == SUITE
    sources = sorted(set(own.splitlines())) if is_suite else []
    folder.mkdir()
    slim = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale", "man")]
    run("mmdebstrap", "--quiet", "--variant=minbase", *slim, *options, SUITE, folder / "root.tar", *sources)


def make_packages(base: Path, folder: Path) -> None:
    become_root()
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        image = Image(folder / "layout", Path(scratch) / "bundle")
        run("umoci", "init", f"--layout={image.layout}")
        image.umoci("new")
        image.umoci("raw add-layer", base / "root.tar")
        image.umoci("config", "--os=linux", f"--config.env=PATH={SYSTEM_PATH}")
        image.apply(last_stage()[0], {})
    (folder / "instructions").write_text(pin())
    # umoci makes its files private, and another user may run the tests.
    run("chmod", "-R", "a+rX", folder)


def pin() -> str:
    return json.dumps(last_stage()[0])


def finish(packages: Path, stand_ins: dict[str, Path], folder: Path) -> Image:
    """The whole image, unpacked. `stand_ins` has a file system for each earlier stage."""
    if (packages / "instructions").read_text() != pin():
        sys.exit("the Containerfile's packages have changed: run scripts/setup.sh")
    image = Image(shutil.copytree(packages / "layout", folder / "layout"), folder / "bundle")
    image.apply(last_stage()[1], stand_ins)
    image.unpack()
    return image


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["base", target]:
            make_base(Path(target))
        case ["packages", source, target]:
            make_packages(Path(source), Path(target))
        case ["pin"]:
            print(pin())
        case _:
            sys.exit(__doc__)
