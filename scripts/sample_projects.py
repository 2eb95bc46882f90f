"""Fetches a small real project and its locked dependencies, for the tests and the demo.

    sample_projects.py npm|python|cargo FOLDER

FOLDER/project is the project as its authors published it. FOLDER/packages is a registry of static files
with its dependencies, in which `@URL@` stands for the registry's address.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

NPM_PROJECT = "deep-is@0.1.4"
PYTHON_PROJECT, PYTHON_BUILD_BACKEND = "itsdangerous==2.2.0", "flit_core==3.12.0"
CARGO_PROJECT = "num-integer@=0.1.47"
PINS = Path(__file__).resolve().parent / "pins"


def run(folder: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def unpack(archive: Path, folder: Path) -> None:
    run(folder, "tar", "-xf", archive, "--strip-components=1", "--no-same-owner")


def append(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def npm(project: Path, packages: Path, scratch: Path) -> None:
    def pack(package: str, folder: Path) -> Path:
        return folder / run(folder, "npm", "pack", "--loglevel=error", package).split()[-1]

    unpack(pack(NPM_PROJECT, scratch), project)
    # npm publishes no lock file with a package.
    lock = Path(shutil.copy(PINS / "sample-npm/package-lock.json", project))
    append(project / ".gitignore", "node_modules/\n")
    for path, locked in json.loads(lock.read_text())["packages"].items():
        if name := path.removeprefix("node_modules/"):
            (packages / name / "-").mkdir(parents=True)
            tarball = pack(f"{name}@{locked['version']}", packages / name / "-")
            with tarfile.open(tarball) as archive:
                member = archive.extractfile("package/package.json")
                assert member
                manifest = json.load(member)
            manifest["dist"] = {
                "tarball": f"@URL@{name}/-/{tarball.name}",
                "shasum": hashlib.sha1(tarball.read_bytes()).hexdigest(),
                "integrity": "sha512-"
                + base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode(),
            }
            version = locked["version"]
            listing = {
                "name": name,
                "dist-tags": {"latest": version},
                "versions": {version: manifest},
                "time": {version: "2020-01-01T00:00:00.000Z"},
            }
            append(packages / name / "index.json", json.dumps(listing))


def python(project: Path, packages: Path, scratch: Path) -> None:
    run(scratch, sys.executable, "-m", "venv", "venv")
    download = [str(scratch / "venv/bin/pip"), "download", "--quiet", "--disable-pip-version-check"]
    run(scratch, *download, "--no-deps", "--no-binary", PYTHON_PROJECT.split("==")[0], PYTHON_PROJECT)
    unpack(next(scratch.glob("*.tar.gz")), project)
    append(project / ".gitignore", "__pycache__/\n")
    run(
        project, *download, "--dest", packages / "files", "-r", "requirements/tests.txt", PYTHON_BUILD_BACKEND
    )
    for wheel in (packages / "files").iterdir():
        name = re.sub(r"[_.]+", "-", wheel.name.split("-")[0]).lower()
        link = f"@URL@files/{wheel.name}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}"
        append(
            packages / "simple" / name / "index.html", f'<!DOCTYPE html><a href="{link}">{wheel.name}</a>\n'
        )


def cargo(project: Path, packages: Path, scratch: Path) -> None:
    def dependencies(folder: Path, *flags: str) -> list[tuple[dict[str, Any], Path]]:
        """Each downloaded package, with its archive in Cargo's cache."""
        metadata = json.loads(run(folder, "cargo", "metadata", "--quiet", "--format-version=1", *flags))
        sources = [
            (each, Path(each["manifest_path"]).parent) for each in metadata["packages"] if each["source"]
        ]
        return [(each, at.parents[2] / "cache" / at.parent.name / f"{at.name}.crate") for each, at in sources]

    name, version = CARGO_PROJECT.split("@")
    manifest = f'[package]\nname = "fetch"\nedition = "2021"\n[dependencies]\n{name} = "{version}"\n'
    append(scratch / "Cargo.toml", manifest)
    append(scratch / "src/lib.rs", "")
    unpack(next(archive for each, archive in dependencies(scratch) if each["name"] == name), project)
    append(project / ".gitignore", "/target\n")

    # Below this repository, Cargo would take the project for a stray member of its workspace.
    for package, archive in dependencies(shutil.copytree(project, scratch / "copy"), "--locked"):
        name = package["name"]
        (packages / "crates").mkdir(exist_ok=True)
        shutil.copy(archive, packages / "crates")
        needs = [
            {**need, "default_features": need["uses_default_features"], "registry": None}
            for need in package["dependencies"]
        ]
        entry = {
            "name": name,
            "vers": package["version"],
            "deps": needs,
            "cksum": hashlib.sha256(archive.read_bytes()).hexdigest(),
            "features": package["features"],
            "yanked": False,
        }
        append(packages / name[:2] / name[2:4] / name, json.dumps(entry) + "\n")
    config = {"dl": "@URL@crates/{crate}-{version}.crate", "auth-required": True}
    append(packages / "config.json", json.dumps(config))


def main() -> None:
    fetch, folder = {"npm": npm, "python": python, "cargo": cargo}[sys.argv[1]], Path(sys.argv[2]).resolve()
    for part in ("project", "packages"):
        (folder / part).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        fetch(folder / "project", folder / "packages", Path(scratch))


if __name__ == "__main__":
    main()
