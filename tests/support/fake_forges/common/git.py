"""A bare repository, and git over HTTP."""

import base64
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from common.web import Request, Response

ZERO = "0" * 40
GIT_PATH = re.compile(r"/(.+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack)")
Person = tuple[str, str]  # A name and an address.


def basic_login(request: Request) -> tuple[str, str] | None:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return None
    name, _, password = base64.b64decode(value).decode().partition(":")
    return name, password


def is_push(request: Request) -> bool:
    return request.path.endswith("/git-receive-pack") or request.query.get("service") == "git-receive-pack"


class Git:
    def __init__(self, folder: Path, hidden: str, branch: str = "main") -> None:
        """Makes an empty repository in `folder`. Nobody can push to the refs under `hidden`."""
        self.path = Path(tempfile.mkdtemp(suffix=".git", dir=folder))
        for name in ("objects", "refs", "hooks"):
            (self.path / name).mkdir()
        (self.path / "HEAD").write_text(f"ref: refs/heads/{branch}\n")
        (self.path / "config").write_text(
            "[core]\nbare = true\nfsync = none\n[http]\nreceivepack = true\n"
            f"[receive]\nautogc = false\nhideRefs = {hidden}\n"
            "[uploadpack]\nallowAnySHA1InWant = true\nallowFilter = true\n"
        )
        self.known_refs: dict[str, str] | None = {}

    def call(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        if arguments[0] in ("update-ref", "fetch", "branch"):
            self.known_refs = None
        base = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(
            ["git", *arguments],
            input=stdin,
            capture_output=True,
            cwd=self.path,
            env={**base, "GIT_DIR": str(self.path), **(env or {})},
        )

    def run(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        done = self.call(*arguments, stdin=stdin, env=env)
        if done.returncode:
            raise RuntimeError(f"git {arguments}: {done.stderr.decode()}")
        return done.stdout.decode(errors="replace").removesuffix("\n")

    def refs(self) -> dict[str, str]:
        if self.known_refs is None:
            lines = self.run("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
            self.known_refs = dict(line.split(" ") for line in lines)
        return self.known_refs

    def tip(self, branch: str) -> str | None:
        return self.refs().get(f"refs/heads/{branch}")

    def resolve(self, name: str) -> str | None:
        """The commit that a branch, tag or id names."""
        if known := self.tip(name) or (name in self.refs().values() and name):
            return known
        done = self.call("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        return done.stdout.decode().strip() or None

    def set_ref(self, ref: str, commit: str | None) -> None:
        refs = {name: tip for name, tip in {**self.refs(), ref: commit}.items() if tip}
        self.run("update-ref", *([ref, commit] if commit else ["-d", ref]))
        self.known_refs = refs

    def fetch(self, other: "Git", *refspecs: str) -> None:
        self.run("fetch", "--quiet", "--no-auto-gc", "--force", str(other.path), *refspecs)

    def read(self, commit: str, path: str) -> bytes | None:
        done = self.call("cat-file", "blob", f"{commit}:{path}")
        return None if done.returncode else done.stdout

    def is_ancestor(self, old: str, new: str) -> bool:
        return self.call("merge-base", "--is-ancestor", old, new).returncode == 0

    def merged_tree(self, base: str, head: str) -> str | None:
        """None if the two conflict."""
        done = self.call("merge-tree", "--write-tree", base, head)
        return None if done.returncode else done.stdout.decode().strip()

    def commit_tree(self, tree: str, parents: list[str], message: str, author: Person) -> str:
        env = {
            f"GIT_{role}_{part}": value
            for role in ("AUTHOR", "COMMITTER")
            for part, value in zip(("NAME", "EMAIL"), author, strict=True)
        }
        flags = [word for parent in parents for word in ("-p", parent)]
        return self.run("commit-tree", tree, *flags, stdin=message.encode(), env=env)

    def commit(
        self, parent: str | None, files: Mapping[str, bytes | None], message: str, author: Person
    ) -> str:
        """A commit that writes these files, and deletes those that are None. It moves no ref."""
        index = self.path / "index"
        index.unlink(missing_ok=True)
        if parent:
            self.run("read-tree", parent)
        entries = "".join(
            f"0 {ZERO}\t{path}\0"
            if content is None
            else f"100644 {self.run('hash-object', '-w', '--stdin', stdin=content)}\t{path}\0"
            for path, content in files.items()
        )
        self.run("update-index", "-z", "--index-info", stdin=entries.encode())
        return self.commit_tree(self.run("write-tree"), [parent] if parent else [], message, author)

    def messages(self, *revisions: str) -> list[tuple[str, str]]:
        """The id and message of each commit, oldest first."""
        entries = self.run("log", "-z", "--reverse", "--format=%H%B", *revisions).split("\0")
        return [(entry[:40], entry[40:].strip()) for entry in entries if entry]

    def serve(
        self, request: Request, env: Mapping[str, str] | None = None
    ) -> tuple[Response, list[tuple[str, str, str]]]:
        """Answers a request that fits GIT_PATH. Also gives each ref that it moved, from and to."""
        found = GIT_PATH.fullmatch(request.path)
        assert found
        before = self.refs()
        variables = {
            "GIT_PROJECT_ROOT": str(self.path.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": f"/{self.path.name}/{found[2]}",
            "REQUEST_METHOD": request.method,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "CONTENT_LENGTH": str(len(request.body)),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        }
        output = self.call("http-backend", stdin=request.body, env={**variables, **(env or {})}).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        headers.pop("Content-Length", None)
        if found[2] == "git-receive-pack":
            self.known_refs = None
        after = self.refs()
        moved = [
            (ref, before.get(ref, ZERO), after.get(ref, ZERO))
            for ref in sorted(before | after)
            if before.get(ref) != after.get(ref)
        ]
        return Response(int(headers.pop("Status", "200")[:3]), body, headers), moved
