"""What the gateway adds to the time of a turn. The two sides take turns, so that noise hits both alike."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median

from load import Agent, check
from results import Results
from servers import HERE, PATH, Bench, Server
from throwaway_gitea import TOOLS

TRUE_AGENT = """
[launchers.nothing]
command = ["true"]
briefing = false

[agents.nothing]
launcher = "nothing"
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


async def race(agent: Agent, text: str, answer: str, direct: Callable[[], float], pairs: int) -> list[float]:
    """The median milliseconds of a turn in a new thread, and of `direct`."""
    through, beside = [], []
    async with agent.connected() as connection:
        for _ in range(1 + pairs):
            began = time.perf_counter()
            await connection.send(text, answer)
            through.append(time.perf_counter() - began)
            # What the gateway tidies up after its answer must not slow the other side.
            time.sleep(0.02)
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
    results.ratio("A sandboxed turn of `true`, to a bare `bwrap`", ours, other, "ms", 3)


async def claude(bench: Bench, results: Results) -> None:
    def direct() -> float:
        with bench.folder() as home:
            environment = {"HOME": str(home), "PATH": PATH, "DISABLE_AUTOUPDATER": "1"}
            environment |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY}
            environment |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
            # Anything else that it might call goes to the stand-in, which refuses it.
            environment |= {"HTTPS_PROXY": model.url, "HTTP_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
            began = time.perf_counter()
            done = subprocess.run(
                [CLAUDE, *CLAUDE_FLAGS],
                input=PROMPT,
                cwd=home,
                env=environment,
                capture_output=True,
                text=True,
            )
            seconds = time.perf_counter() - began
        check(done.returncode == 0, "Claude Code failed", done.stderr + done.stdout[-400:])
        check(
            json.loads(done.stdout.splitlines()[-1])["result"] == ANSWER, "a wrong answer", done.stdout[-400:]
        )
        return seconds

    stand_in = HERE.parent / "support/model_stand_in.py"
    with bench.folder() as folder, contextlib.closing(Server([sys.executable, stand_in], folder)) as model:
        config = CLAUDE_AGENT.format(program=json.dumps(CLAUDE, ensure_ascii=False), url=model.url, key=KEY)
        with bench.gateway(config) as gateway:
            ours, other = await race(gateway.agent("claude"), PROMPT, ANSWER, direct, 15)
    results.ratio("A Claude Code turn, to the same turn run directly", ours, other, "ms", 1.1)
