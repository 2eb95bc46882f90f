"""Follows docs/container.md to an answered mention: first_mention.py BINARY EMPTY_FOLDER

In namespaces of its own, it has the example's real ports and no other network, and leaves nothing behind.
"""

from __future__ import annotations

import base64
import fcntl
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

from assemble_image import PROJECT, SYSTEM_PATH, Image, finish, run, stages
from compose import TOOLS, Compose, eventually
from enter_image import become_root
from throwaway_gitea import request_json

API_KEY = "stand-in-key-4f9c2e7a1b"
MODULES = "/usr/local/lib/node_modules"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def assemble(binary: Path, folder: Path) -> Image:
    """The test's binary stands in for the stage `build`, and the pinned Claude Code for `clis`."""
    assert [stage[0][1].partition(" AS ")[2] for stage in stages()] == ["build", "clis", ""]
    build, clis = folder / "build", folder / "clis"
    (build / "out/bin").mkdir(parents=True)
    run("strip", "-o", build / "out/bin/hopgate", binary)
    (clis / "usr/local/bin").mkdir(parents=True)
    # The package is mounted later, as packing its 300 MB would show nothing more.
    program = (TOOLS / "clis/claude").resolve().relative_to(TOOLS / "clis-main/node_modules")
    (clis / "usr/local/bin/claude").symlink_to(f"../lib/node_modules/{program}")
    return finish(TOOLS / "image-packages", {"build": build, "clis": clis}, folder)


def copy_example(folder: Path) -> Path:
    """With its agent on the model stand-in."""
    model = [sys.executable, f"{PROJECT}/tests/support/model_stand_in.py", f"--log={folder}/model.jsonl"]
    output = subprocess.Popen(model, stdout=subprocess.PIPE, text=True).stdout
    assert output
    own = shutil.ignore_patterns("secrets", ".env")
    example: Path = shutil.copytree(PROJECT / "examples/compose", folder / "examples/compose", ignore=own)
    config, table = example / "config/hopgate.toml", "[agents.claude]\n"
    config.write_text(config.read_text().replace(table, f'{table}base_url = "{output.readline().strip()}"\n'))
    return example


def make_secrets(example: Path) -> None:
    def make(key: str) -> int:
        script = example / "make-secrets.sh"
        return subprocess.run(script, input=key, text=True, capture_output=True, umask=0o077).returncode

    def made() -> dict[str, str]:
        return {file.name: file.read_text() for file in (example / "secrets").iterdir()}

    assert make("\n") == 1
    passwords = made()
    assert len(set(passwords.values())) == len(passwords)
    assert make(f" {API_KEY}\r\n") == make("") == 0
    assert made() == passwords | {"anthropic_api_key": API_KEY}
    assert (example / "secrets").stat().st_mode & 0o077 == 0


def check_what_only_an_engine_would(compose: Compose) -> None:
    gateway = compose.services["hopgate"]
    assert {"seccomp=unconfined", "apparmor=unconfined"} <= set(gateway["security_opt"])
    assert gateway["stop_grace_period"] == "40s", "a stop takes up to 32 s"
    assert Path(gateway["build"]["context"]) == compose.folder
    assert (PROJECT / gateway["build"]["dockerfile"]).name == "Containerfile"
    for service in compose.services.values():
        assert not {"privileged", "cap_add", "network_mode", "pid", "user"} & set(service)
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    pins = (PROJECT / "scripts/pins/clis-main/package.json").read_text()
    for package in gateway["build"]["args"]["CLIS"].split():
        assert '"{}": "{}"'.format(*package.rsplit("@", 1)) in pins, f"{package} is not the tested version"


class Alice:
    """What the first user does in the browser."""

    def __init__(self, password: str) -> None:
        self.password = password
        self.authorization = "Basic " + base64.b64encode(f"alice:{password}".encode()).decode()
        self.api("POST", "/user/repos", {"name": "widgets", "auto_init": True, "readme": "Default"})

    def api(self, method: str, path: str, body: object = None) -> Any:
        return request_json(method, f"http://127.0.0.1:3000/api/v1{path}", self.authorization, body)

    def asks(self, text: str) -> str:
        issue = self.api("POST", "/repos/alice/widgets/issues", {"title": "A request", "body": text})
        return f"/repos/alice/widgets/issues/{issue['number']}/comments"

    def hears(self, comments: str) -> str:
        def answer() -> str:
            return "".join(it["body"] for it in self.api("GET", comments) if it["user"]["login"] == "claude")

        return eventually("claude's answer", answer)

    def pull_request(self, count: int) -> Any:
        """Waits until there are so many, and gives the last."""
        path = "/repos/alice/widgets/pulls?sort=oldest"
        return eventually("a pull request", lambda: self.api("GET", path)[count - 1 :])[0]


def first_steps(compose: Compose) -> Alice:
    page = (PROJECT / "docs/container.md").read_text().replace("\\\n", "")
    start = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", page.split("\n## ")[1]))
    commands = re.findall(r"(?m)^(docker compose .*?)(?: +# .*)?$", start)
    up_gitea, add_alice, init, up, doctor, show_token = commands

    compose.do(up_gitea)
    (password,) = re.findall(r"password is '(.+)'", compose.do(add_alice))
    alice = Alice(password)
    compose.environment.append(f"HOPGATE_FORGE_PASSWORD={password}")
    compose.do(init)
    compose.environment.pop()
    compose.do(up)
    assert "bubblewrap starts" in compose.do(doctor)
    request_json("GET", "http://127.0.0.1:8700/admin/status", f"Bearer {compose.do(show_token).strip()}")

    # The agent finds the image's tools, and none of the gateway's files. Claude Code has an `rg` of its own.
    tools = "/usr/bin/rg -q widgets README.md && test -s /etc/ssl/certs/ca-certificates.crt"
    hidden = "! ls /run/secrets/* && ! ls /etc/hopgate/* && ! ls /var/lib/hopgate/secrets/*"
    work = f"{tools} && {hidden} && echo hello >greeting && echo $(id -un) in $(uname -n)"
    answer = alice.hears(alice.asks(f"@claude RUN {work}"))
    assert "agent in sandbox" in answer, answer
    alice.pull_request(1)
    assert API_KEY in (compose.folder / "model.jsonl").read_text()

    return alice


def everyday_work(compose: Compose, alice: Alice) -> None:
    gateway, config = compose.running["hopgate"], compose.example / "config/hopgate.toml"
    status = Path(f"/proc/{gateway.pid()}/status").read_text()
    assert re.search(r"(?s)Name:\ttini\n.*\nUid:\t10001\t.*\nCapBnd:\t0+\n", status), status

    # One more repository, while the gateway runs.
    alice.api("POST", "/user/repos", {"name": "gears"})
    config.write_text(config.read_text().replace('"alice/widgets"', '"alice/widgets", "alice/gears"'))
    with_password = f"env HOPGATE_FORGE_PASSWORD={alice.password}"
    compose.do(f"docker compose exec hopgate {with_password} hopgate init --admin alice")

    # A signing key, made in the volume, is read on SIGHUP and signs the next commit.
    compose.do("docker compose exec hopgate ssh-keygen -q -t ed25519 -N '' -f secrets/signing")
    config.write_text(config.read_text() + '[git]\nsigning_key = { file = "~/secrets/signing" }\n')
    os.kill(gateway.pid(), signal.SIGHUP)
    eventually("the reload", lambda: "reloaded the config" in compose.log("hopgate"))

    # An upgrade: the container stops, and a new one finds the tasks and the tokens.
    compose.do("docker compose exec hopgate hopgate backup backup")
    assert compose.end("hopgate", signal.SIGTERM) == 0
    missed = alice.asks("@claude RUN echo again >second")
    compose.up("hopgate")
    alice.hears(missed)
    commit = alice.api("GET", f"/repos/alice/widgets/git/commits/{alice.pull_request(2)['head']['sha']}")
    assert "SSH SIGNATURE" in commit["commit"]["verification"]["signature"]
    assert compose.do("docker compose exec hopgate hopgate tasks list").count("claude") == 2
    sql = "docker compose exec postgres psql --host=/tmp --username={} --dbname=hopgate --command='{}'"
    assert "vector" in compose.do(sql.format("hopgate", "SELECT extname FROM pg_extension"))
    assert "permission denied" in compose.do(sql.format("gitea", "SELECT 1"), code=2)


def without_the_config(compose: Compose) -> None:
    compose.end("hopgate", signal.SIGKILL)
    compose.services["hopgate"]["environment"].clear()
    compose.up("hopgate")
    assert "Hello" in compose.do("docker compose exec hopgate hopgate send echo Hello")

    # With /proc as an engine leaves it by default, the sandbox does not start, and `doctor` names the option.
    compose.services["hopgate"]["security_opt"].remove("systempaths=unconfined")
    assert "systempaths=unconfined" in compose.do("docker compose run --rm hopgate doctor", code=1)


def main() -> None:
    become_root("--net", "--pid", "--mount-proc", "--kill-child")
    binary, folder = map(Path, sys.argv[1:])
    os.environ["PATH"] = SYSTEM_PATH
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    run("mount", "-t", "tmpfs", "tmpfs", folder)

    example = copy_example(folder)
    make_secrets(example)
    compose = Compose(example, assemble(binary, folder), folder)
    compose.mounts.append((TOOLS / "clis-main/node_modules", MODULES, "ro"))
    compose.environment.append("HF_ENDPOINT=http://127.0.0.1:1")
    check_what_only_an_engine_would(compose)
    try:
        everyday_work(compose, first_steps(compose))
        without_the_config(compose)
    except BaseException:
        for name in compose.services:
            print(f"--- end of the log of {name} ---", *compose.log(name).splitlines()[-25:], sep="\n")
        raise


if __name__ == "__main__":
    main()
