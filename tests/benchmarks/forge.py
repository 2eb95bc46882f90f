"""How often the gateway writes to a real Gitea, counted by a proxy between them."""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
import time

from load import Connection, check
from results import Results, Target
from servers import NOWHERE, Bench, free_port
from throwaway_gitea import Gitea

CHATTY_SECONDS = 30
# The gateway has nothing more to write once it has been silent for this long.
QUIET_SECONDS = 7
WRITE = re.compile(rb"(?:POST|PATCH|PUT|DELETE) /api/\S+ HTTP/1\.1\r\n")
# A question's issue is reopened and closed around each task. The manual's limit leaves that out.
STATE_WRITE = re.compile(rb'PATCH /api/\S+/issues/\d+ HTTP/1\.1\r\n.*\r\n\r\n{"state":"\w+"}$', re.DOTALL)

# Claude Code's output for a turn that calls a tool ten times a second.
CHATTY_SCRIPT = f"""#!/usr/bin/python3
import json, sys, time
def say(kind, **fields):
    print(json.dumps(dict(type=kind, **fields)), flush=True)
sys.stdin.read()
for index in range({CHATTY_SECONDS} * 10):
    call = dict(type="tool_use", id=str(index), name="Bash", input=dict(command="step %d" % index))
    say("assistant", message=dict(id=str(index), content=[call]))
    say("user", message=dict(content=[dict(type="tool_result", tool_use_id=str(index), content="fine")]))
    time.sleep(0.1)
say("result", subtype="success", is_error=False, result="done")
"""
CONFIG = """
[agents.chatty]
launcher = "claude"
program = {program}
api_key = "a-dummy-key"
base_url = "{nowhere}"

[forge]
url = "http://127.0.0.1:{port}"
token = "{token}"
webhook_secret = "no-webhook-is-sent-here"
audit_repo = "acme/audit"
people = ["alice"]
"""


class Counter:
    """Passes bytes on unchanged, and counts the requests that write."""

    def __init__(self, port: int) -> None:
        self.port, self.last_write = port, 0.0
        self.writes: list[bytes] = []

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", self.port)
        with contextlib.suppress(OSError, asyncio.CancelledError):
            await asyncio.gather(self.copy(reader, requests), self.copy(answers, writer))

    async def copy(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with contextlib.closing(sink):
            while data := await source.read(1 << 16):
                if WRITE.match(data):
                    self.writes.append(data)
                    self.last_write = time.monotonic()
                sink.write(data)

    async def take(self) -> tuple[int, int]:
        """The writes since the last call, once they have stopped: the others, and those of a state."""
        self.last_write = time.monotonic()
        while time.monotonic() < self.last_write + QUIET_SECONDS:
            await asyncio.sleep(0.2)
        writes, self.writes = self.writes, []
        states = sum(bool(STATE_WRITE.match(write)) for write in writes)
        return len(writes) - states, states


async def forge(bench: Bench, results: Results) -> None:
    gitea = Gitea(free_port())
    counter = Counter(gitea.port)

    async def writes_of(connection: Connection, text: str, answer: str) -> tuple[int, int]:
        await connection.send(text, answer, contextId="one-thread")
        writes = await counter.take()
        comments = gitea.api("alice", "GET", "/repos/acme/audit/issues/1/comments")
        check(writes[0] and answer in comments[-1]["body"], "the reply is not in the thread", comments[-1:])
        return writes

    with contextlib.ExitStack() as stack:
        stack.callback(gitea.stop)
        gitea.start()
        gitea.api("alice", "POST", "/orgs/acme/repos", {"name": "audit", "private": True})
        program = stack.enter_context(bench.folder()) / "chatty"
        program.write_text(CHATTY_SCRIPT)
        program.chmod(0o755)
        proxy = stack.enter_context(
            contextlib.closing(await asyncio.start_server(counter.serve, "127.0.0.1", 0))
        )
        port = proxy.sockets[0].getsockname()[1]
        config = CONFIG.format(
            program=json.dumps(str(program)), nowhere=NOWHERE, port=port, token=gitea.tokens["gateway"]
        )
        gateway = stack.enter_context(bench.gateway(config))
        async with gateway.agent().connected() as echo, gateway.agent("chatty").connected() as talker:
            await writes_of(echo, "the first task", "the first task")
            short, states = await writes_of(echo, "the second task", "the second task")
            chatty, _ = await writes_of(talker, "talk", "done")
    measured = f"in an existing thread, besides {states} of its issue's state"
    results.targets.append(Target("Forge writes for a short task", measured, short, 3, ""))
    measured = f"{chatty} writes for {CHATTY_SECONDS * 10} tool calls in {CHATTY_SECONDS} s"
    extra = (chatty - 3) / CHATTY_SECONDS * 5
    results.targets.append(Target("Forge writes past 3 in a chatty turn, per 5 s", measured, extra, 1, ""))
