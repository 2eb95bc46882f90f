"""A2A over JSON-RPC on one kept connection, light enough to leave the cores to the server.

Every answer is checked, so that no figure comes from errors.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

Json = dict[str, Any]
COMPLETED = "TASK_STATE_COMPLETED"
CONNECTIONS = 16


class Wrong(Exception):
    """A server did not do what was asked, so there is no figure."""


def check(holds: object, what: str, seen: object = "") -> None:
    if not holds:
        raise Wrong(f"{what}: {str(seen)[:600]}")


def text_of(artifact: Json) -> str:
    return "".join(part.get("text", "") for part in artifact["parts"])


def reply_of(task: Json) -> str:
    check(task["status"]["state"] == COMPLETED, "a task did not complete", task)
    return "".join(map(text_of, task.get("artifacts", [])))


def message(text: str, **fields: object) -> Json:
    parts = [{"text": text}]
    return {"message": {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts, **fields}}


@dataclass(frozen=True)
class Agent:
    url: str
    token: str = "none"

    async def connect(self) -> Connection:
        address = urlsplit(self.url)
        head = (
            f"POST {address.path or '/'} HTTP/1.1\r\nHost: {address.netloc}\r\nA2A-Version: 1.0\r\n"
            f"Authorization: Bearer {self.token}\r\nContent-Type: application/json\r\nContent-Length: "
        )
        return Connection(head.encode(), *await asyncio.open_connection(address.hostname, address.port))

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[Connection]:
        with contextlib.closing(await self.connect()) as connection:
            yield connection

    async def repeat(
        self, count: int, call: Callable[[Connection], Awaitable[object]], connections: int = CONNECTIONS
    ) -> None:
        """Makes `count` calls. Each connection makes its next when its last has been answered."""
        left = iter(range(count))

        async def work() -> None:
            async with self.connected() as connection:
                for _ in left:
                    await call(connection)

        await asyncio.gather(*(work() for _ in range(connections)))


@dataclass
class Connection:
    head: bytes
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def close(self) -> None:
        self.writer.close()

    async def call(self, method: str, params: Json) -> Json:
        return result(b"".join([piece async for piece in self._post(method, params)]))

    async def get(self, path: str, query: Json) -> Json:
        """A route of the gateway's own, with this connection's token."""
        headers = self.head.partition(b"\r\n")[2]
        self.writer.write(f"GET {path}?{urlencode(query)} HTTP/1.1\r\n".encode() + headers + b"0\r\n\r\n")
        answer: Json = json.loads(b"".join([piece async for piece in self._response(path)]))
        return answer

    async def send(self, text: str, answer: str, **fields: object) -> Json:
        """A blocking send that must complete with this answer."""
        task: Json = (await self.call("SendMessage", message(text, **fields)))["task"]
        check(reply_of(task) == answer, f"the answer is not {answer!r}", task)
        return task

    async def echo(self) -> Json:
        text = uuid.uuid4().hex * 2
        return await self.send(text, text)

    async def stream(self, text: str) -> AsyncIterator[Json]:
        unread = b""
        async for piece in self._post("SendStreamingMessage", message(text)):
            *lines, unread = (unread + piece).split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    yield result(line[5:])

    def _post(self, method: str, params: Json) -> AsyncIterator[bytes]:
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        self.writer.write(b"%b%d\r\n\r\n%b" % (self.head, len(body), body))
        return self._response(method)

    async def _response(self, method: str) -> AsyncIterator[bytes]:
        head = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        check(head.startswith(b"http/1.1 200"), f"{method} was refused", head)
        _, is_sized, rest = head.partition(b"\r\ncontent-length:")
        if is_sized:
            yield await self.reader.readexactly(int(rest.split(b"\r", 1)[0]))
            return
        while size := int(await self.reader.readline(), 16):
            yield (await self.reader.readexactly(size + 2))[:-2]
        await self.reader.readline()


def result(response: bytes) -> Json:
    found: Json | None = json.loads(response).get("result")
    if found is None:
        raise Wrong(f"a call failed: {response[:600]!r}")
    return found


async def read_to_end(events: AsyncIterator[Json], answer: str) -> int:
    """Checks that a stream completes with this answer, and returns how many events carried it."""
    pieces, state = [], None
    async for event in events:
        if "artifactUpdate" in event:
            pieces.append(text_of(event["artifactUpdate"]["artifact"]))
        if "statusUpdate" in event:
            state = event["statusUpdate"]["status"]["state"]
    check(state == COMPLETED, "a stream ended in another state", state)
    check("".join(pieces) == answer, "a stream's text is wrong", "".join(pieces))
    return sum(map(bool, pieces))
