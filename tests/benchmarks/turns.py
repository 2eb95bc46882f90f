"""What the gateway adds to the time of a turn. The two sides take turns, so that noise hits both alike."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from load import Agent, check
from results import Results, number
from servers import HERE, PATH, Bench, Server
from throwaway_gitea import TOOLS

TRUE_AGENT = """
[launchers.nothing]
command = ["true"]
briefing = false

[agents.nothing]
launcher = "nothing"

[launchers.writer]
command = ["touch", "file"]
briefing = false

[agents.writer]
launcher = "writer"
"""
BARE_SANDBOX = [str(TOOLS / "bin/bwrap"), "--unshare-all", "--ro-bind", "/", "/", "true"]

KEY = "a-dummy-key"
CLAUDE = str(TOOLS / "clis/claude")
CLAUDE_AGENT = """
[agents.claude]
launcher = "claude"
program = {program}
base_url = "{url}"
api_key = "{key}"
"""
CLAUDE_FLAGS = ["-p", "--output-format=stream-json", "--verbose", "--include-partial-messages"]
CLAUDE_FLAGS += ["--setting-sources=", "--strict-mcp-config", "--disable-slash-commands"]
PROMPT, ANSWER = "SAY one two three", "one two three"


async def race(
    agent: Agent, text: str, answer: str, direct: Callable[[], float], pairs: int, **fields: str
) -> list[float]:
    """The median milliseconds of a turn, in a new thread unless `fields` name one, and of `direct`."""
    through, beside = [], []
    async with agent.connected() as connection:
        for _ in range(1 + pairs):
            began = time.perf_counter()
            await connection.send(text, answer, **fields)
            through.append(time.perf_counter() - began)
            # What the gateway does after its answer must not slow the other side.
            time.sleep(0.1)
            beside.append(direct())
            time.sleep(0.02)
    return [median(seconds[1:]) * 1e3 for seconds in (through, beside)]


async def sandbox(bench: Bench, results: Results) -> None:
    def bare() -> float:
        began = time.perf_counter()
        subprocess.run(BARE_SANDBOX, env={"PATH": PATH}, check=True)
        return time.perf_counter() - began

    with bench.gateway(TRUE_AGENT) as gateway:
        ours, other = await race(gateway.agent("nothing"), "nothing", "", bare, 100)
        writer = gateway.agent("writer")
        later, beside = await race(writer, "nothing", "", bare, 100, contextId="one-thread")
    results.ratio("A sandboxed turn of `true`, to a bare `bwrap`", ours, other, "ms", 2)
    heading = ["With no sandbox set up ahead", "hopgate, ms", "A bare `bwrap`, ms", "Ratio"]
    figures = [number(later), number(beside), f"{number(later / beside)}\N{MULTIPLICATION SIGN}"]
    results.others.append([heading, ["A later turn in a thread that has files", *figures]])


def run_directly(model: str, prompt: str, folder: Path, *flags: str) -> tuple[float, str]:
    """The seconds that Claude Code takes by itself in `folder`, with a new home, and its answer."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as home:
        environment = {"HOME": home, "PATH": PATH, "DISABLE_AUTOUPDATER": "1"}
        environment |= {"ANTHROPIC_BASE_URL": model, "ANTHROPIC_API_KEY": KEY}
        environment |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        # Anything else that it might call goes to the stand-in, which refuses it.
        environment |= {"HTTPS_PROXY": model, "HTTP_PROXY": model, "NO_PROXY": "127.0.0.1"}
        command, began = [CLAUDE, *CLAUDE_FLAGS, *flags], time.perf_counter()
        done = subprocess.run(
            command, input=prompt, cwd=folder, env=environment, capture_output=True, text=True
        )
        seconds = time.perf_counter() - began
    check(done.returncode == 0, "Claude Code failed", done.stderr + done.stdout[-400:])
    return seconds, json.loads(done.stdout.splitlines()[-1])["result"]


async def claude(bench: Bench, results: Results) -> None:
    def direct() -> float:
        with bench.folder() as workspace:
            seconds, answer = run_directly(model.url, PROMPT, workspace)
        check(answer == ANSWER, "a wrong answer", answer)
        return seconds

    stand_in = HERE.parent / "support/model_stand_in.py"
    with bench.folder() as folder, contextlib.closing(Server([sys.executable, stand_in], folder)) as model:
        config = CLAUDE_AGENT.format(program=json.dumps(CLAUDE, ensure_ascii=False), url=model.url, key=KEY)
        with bench.gateway(config) as gateway:
            ours, other = await race(gateway.agent("claude"), PROMPT, ANSWER, direct, 25)
    results.ratio("A Claude Code turn, to the same turn run directly", ours, other, "ms", 1.05)
