"""The demo's story and the servers behind it. `demo.sh` installs, builds and then runs this."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from throwaway_gitea import DIE_WITH_PARENT, TOOLS, Gitea, request_json

SUPPORT = Path(__file__).resolve().parent.parent / "tests/support"
REPO, PROJECT_REPO, AUDIT_REPO = "acme/widgets", "acme/deep-is", "acme/agent-audit"
PATIENCE_SECONDS = 300

# What the stand-in does when a prompt ends with one of these phrases.
SCRIPT = {
    "Which user and folder": 'RUN echo "I am uid $(id -u) in $PWD, in a sandbox of my own."',
    "What was the code word": "RECALL",
    "what does the README say": "RUN cat README.md",
    "propose a name": "SAY I propose `frobnicate`.\n\n@codex review this name",
    "review this name": "SAY Too obscure. I prefer `transform`.\n\n@claude defend your choice",
    "defend your choice": "SAY `transform` is too vague.\n\n@codex think again",
    "think again": "SAY I still prefer `transform`.\n\n@claude give in",
    "give in": "SAY Agreed: `transform`.",
    "add a test for lists": """RUN cat >test/lists.js <<'END'
require("tape")("lists", (t) => { t.ok(require("..")([1], [1])); t.end(); });
END
npm test | tail -n 5 | tr -d '#'""",
}

AGENT = """
[agents.{name}]
launcher = "{name}"
program = {program}
base_url = "{model}"
api_key = "a-dummy-key"
forge_token = "{token}"
"""

FORGE = """
[forge]
url = "{url}"
token = "{token}"
webhook_secret = "{secret}"
audit_repo = "{audit_repo}"
repos = ["acme/*"]
people = ["alice"]
"""

PACKAGES = """
[registries.internal]
url = "{url}/npm/"
token = {{ file = "token" }}
default_for = ["npm"]

[environments]
read_paths = [{node}]
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Demo:
    def __init__(self, binary: Path, keep: bool) -> None:
        self.prefix = () if keep else DIE_WITH_PARENT
        self.folder = Path(tempfile.mkdtemp(prefix="hopgate-demo-"))
        self.hopgate = [str(binary.resolve()), "--config", str(self.folder / "hopgate.toml")]
        # Nothing of the user's own environment, logins or keys reaches the gateway.
        self.environment = {"HOME": str(self.folder), "PATH": f"{TOOLS / 'bin'}:/usr/local/bin:/usr/bin:/bin"}
        self.gitea = Gitea(free_port(), self.prefix)
        self.servers: dict[str, subprocess.Popen[bytes]] = {}
        self.url, self.registry_token = "", os.urandom(16).hex()

    def start(self) -> None:
        gitea, secret = self.gitea, os.urandom(16).hex()
        gitea.start()
        gitea.api("alice", "POST", "/orgs/acme/repos", {"name": "agent-audit", "private": True})
        widgets = {
            "name": "widgets",
            "description": "We make widgets.",
            "auto_init": True,
            "readme": "Default",
        }
        gitea.api("alice", "POST", "/orgs/acme/repos", widgets)
        self.import_project()

        model = self.serve("stand-in", [sys.executable, str(SUPPORT / "model_stand_in.py")], "")
        for phrase, command in SCRIPT.items():
            request_json("POST", f"{model}/rules", "", {"phrase": phrase, "command": command})

        config = 'listen = "127.0.0.1:0"\ndata_dir = "data"\n'
        for name in ("claude", "codex"):
            program = json.dumps(str(TOOLS / "clis" / name), ensure_ascii=False)
            config += AGENT.format(name=name, program=program, model=model, token=gitea.tokens[name])
        token = gitea.tokens["gateway"]
        config += FORGE.format(url=gitea.url, token=token, secret=secret, audit_repo=AUDIT_REPO)
        config += self.start_registry()
        (self.folder / "hopgate.toml").write_text(config)
        self.url = self.serve("gateway", [*self.hopgate, "serve"], "listening on ")

        target = {"url": f"{self.url}/forge/webhook", "content_type": "json", "secret": secret}
        hook = {"type": "gitea", "active": True, "events": ["issues", "pull_request"], "config": target}
        gitea.api("alice", "POST", "/orgs/acme/hooks", hook)

    def import_project(self) -> None:
        """Pushes a real project from npm, with one file added that says how to install its dependencies."""
        self.gitea.api("alice", "POST", "/orgs/acme/repos", {"name": PROJECT_REPO.split("/")[1]})
        checkout = shutil.copytree(TOOLS / "sample-npm/project", self.folder / "project")
        (checkout / ".hopgate.toml").write_text('[environment]\nsetup = "npm ci"\n')
        remote = self.gitea.url.replace("//", f"//alice:{self.gitea.tokens['alice']}@")
        git = ["git", "-C", str(checkout), "-c", "user.name=alice", "-c", "user.email=alice@example.com"]
        for step in (
            "init -q",
            "add -A",
            "commit -qm Import",
            f"push -q {remote}/{PROJECT_REPO} HEAD:refs/heads/main",
        ):
            subprocess.run([*git, *step.split()], env=self.environment, check=True)

    def start_registry(self) -> str:
        """Starts a private registry with that project's dependencies, and gives the config for it."""
        (self.folder / "token").write_text(self.registry_token)
        url = self.serve(
            "registry", [sys.executable, str(SUPPORT / "package_registry.py"), str(self.folder)], ""
        )
        self.environment["SSL_CERT_FILE"] = str(self.folder / "authority.pem")
        node = (TOOLS / "bin/node").resolve().parent.parent
        return PACKAGES.format(url=url, node=json.dumps(str(node), ensure_ascii=False))

    def serve(self, name: str, command: list[str], before_address: str) -> str:
        """Starts a server, and gives the address that it prints."""
        log = self.folder / f"{name}.log"
        with log.open("wb") as output:
            self.servers[name] = subprocess.Popen(
                [*self.prefix, *command],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        address = re.compile(before_address + r"(https?://[\d.]+:\d+)\D")
        return str(self.wait_for(f"the {name}", lambda: address.search(log.read_text()))[1])

    def wait_for(self, what: str, probe: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := probe()):
            if time.monotonic() > deadline or any(each.poll() is not None for each in self.servers.values()):
                logs = "".join((self.folder / f"{name}.log").read_text()[-3000:] for name in self.servers)
                raise RuntimeError(f"gave up waiting for {what}. The logs end:\n{logs}")
            time.sleep(0.3)
        return found

    def stop(self) -> None:
        for server in self.servers.values():
            server.terminate()
            server.wait()
        self.gitea.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def send(self, *arguments: str) -> None:
        print(f"$ hopgate send {shlex.join(arguments)}")
        subprocess.run([*self.hopgate, "send", *arguments], env=self.environment, check=True)

    def issues(self, repo: str, method: str, path: str, body: object = None) -> Any:
        return self.gitea.api("alice", method, f"/repos/{repo}/issues{path}", body)

    def hear(self, repo: str, number: int, *said: tuple[str, str]) -> None:
        """Waits until the issue has each (author, text), and every status comment has caught up."""

        def heard() -> bool:
            comments = self.issues(repo, "GET", f"/{number}/comments")
            written = [(each["user"]["login"], each["body"]) for each in comments]
            has_all = all(any(by == author and text in body for by, body in written) for author, text in said)
            return has_all and not any(re.search(r"\*\*(submitted|working)\*\*", body) for _, body in written)

        self.wait_for(f"{repo}#{number}", lambda: self.issues(repo, "GET", ""))
        self.wait_for(f"{said} in {repo}#{number}", heard)

    def show(self, repo: str, number: int) -> None:
        issue = self.issues(repo, "GET", f"/{number}")
        labels = "".join(f" [{label['name']}]" for label in issue["labels"])
        print(f"\n{issue['title']}{labels}\n{issue['html_url']}")
        for post in [issue, *self.issues(repo, "GET", f"/{number}/comments")]:
            text = re.sub(
                r"<!--.*?-->|<details>.*?</details>|<sub>.*?</sub>|```\w*", "", post["body"], flags=re.S
            )
            lines = "\n".join(line for line in text.splitlines() if line.strip())
            print(f"\n  {post['user']['login']}:\n{textwrap.indent(lines, '    ')}")


def tell_story(demo: Demo) -> None:
    print("\n== 1. The A2A door: two tasks in one thread, mirrored to the audit repository\n")
    demo.send("claude", "REMEMBER BANANA. Which user and folder do you have?", "--context", "demo")
    demo.send("claude", "What was the code word?", "--context", "demo")
    demo.hear(AUDIT_REPO, 1, ("claude", "BANANA"))
    demo.show(AUDIT_REPO, 1)

    print("\n== 2. The forge door: alice mentions codex")
    demo.issues(REPO, "POST", "", {"title": "What is this?", "body": "@codex what does the README say?"})
    demo.hear(REPO, 1, ("codex", "We make widgets."))
    demo.show(REPO, 1)

    print("\n== 3. Agents summon each other, and the fourth hop is held for a person")
    demo.issues(REPO, "POST", "", {"title": "Name the function", "body": "@claude propose a name"})
    demo.hear(REPO, 2, ("gateway", "hop cap reached"))
    demo.wait_for("the label", lambda: demo.issues(REPO, "GET", "/2/labels"))
    demo.show(REPO, 2)

    print("\n== 4. Real work: dependencies from a private registry, the project's tests, and a pull request")
    demo.issues(PROJECT_REPO, "POST", "", {"title": "Lists", "body": "@claude add a test for lists"})
    demo.hear(PROJECT_REPO, 1, ("claude", "pass  15"))
    pulls = f"/repos/{PROJECT_REPO}/pulls"
    pull = demo.wait_for("the pull request", lambda: demo.gitea.api("alice", "GET", pulls))[0]
    demo.show(PROJECT_REPO, 1)
    files = demo.gitea.api("alice", "GET", f"{pulls}/{pull['number']}/files")
    print(f"\nThe pull request {pull['html_url']} changes {', '.join(each['filename'] for each in files)}.")
    search = ["grep", "-rlsF", demo.registry_token, str(demo.folder / "data")]
    if holders := subprocess.run(search, env=demo.environment, capture_output=True, text=True).stdout:
        raise RuntimeError(f"the registry's token is in {holders}")
    served = (demo.folder / "requests.log").read_text().count(" 200\n")
    print(f"The registry served {served} requests with its token, which is nowhere in the data folder.")


def explain_what_runs(demo: Demo) -> None:
    pids = [each.pid for each in [*demo.servers.values(), demo.gitea.process] if each]
    folders = shlex.join([str(demo.folder), str(demo.gitea.folder)])
    print(f"""
It is all still running.
  Gitea:    {demo.gitea.url}  (user alice, password {demo.gitea.password})
  Gateway:  {demo.url}/ui  (token in {demo.folder}/data/admin.token)
  Release the held hop:  comment "/hopgate continue" on {demo.gitea.url}/{REPO}/issues/2
  Send a task:           {shlex.join(demo.hopgate)} send codex 'SAY hello'
  Stop and remove it:    kill {" ".join(map(str, pids))}; rm -rf {folders}""")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the built hopgate")
    parser.add_argument("--keep", action="store_true", help="leave it all running")
    options = parser.parse_args()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(1))
    # Lines must keep their order among those of `hopgate send`, also in a pipe.
    sys.stdout = open(sys.stdout.fileno(), "w", buffering=1, encoding="utf-8", closefd=False)  # noqa: SIM115

    print("Gitea, the gateway, the sandbox, Claude Code and Codex are real.")
    print("The model is a scripted stand-in, so no API key is used and the agents' words are fixed.")
    demo, kept = Demo(options.binary, options.keep), False
    try:
        demo.start()
        tell_story(demo)
        kept = options.keep
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"demo: {error}")
    finally:
        if not kept:
            demo.stop()
    if kept:
        explain_what_runs(demo)
    else:
        print("\nEverything is stopped and removed. To follow the links, run scripts/demo.sh --keep.")


if __name__ == "__main__":
    main()
