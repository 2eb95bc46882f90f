"""Puts a server on this machine further away, and counts the round trips to it.

The relay is a process of its own, so that the load neither delays it nor hides its CPU time.
"""

from __future__ import annotations

import contextlib
import select
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from servers import PATH, cpu_seconds
from throwaway_gitea import DIE_WITH_PARENT


@dataclass(frozen=True)
class Distance:
    port: int
    process: subprocess.Popen[bytes]

    def cpu(self) -> float:
        return cpu_seconds(self.process.pid)

    def round_trips(self) -> int:
        """How often a client has spoken after the server had, over all connections."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"\n")
        return int(self.process.stdout.readline())


@contextlib.contextmanager
def distance(server: int, seconds: float) -> Iterator[Distance]:
    """A port that leads to the port `server`, with so much added to each round trip."""
    command = [*DIE_WITH_PARENT, sys.executable, "-B", __file__, str(server), str(seconds)]
    environment = {"PATH": PATH, "PYTHONPATH": ":".join(sys.path)}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, bufsize=0) as process:
        assert process.stdout
        yield Distance(int(process.stdout.readline()), process)


def relay(server: int, seconds: float) -> None:
    """Only requests are held back: a client cannot tell, and it takes one timer for each round trip."""
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    poller = select.epoll()
    poller.register(listener, select.EPOLLIN)
    poller.register(0, select.EPOLLIN)
    # By file descriptor: a socket, its other end, and whether it is the client's.
    ends: dict[int, tuple[socket.socket, socket.socket, bool]] = {}
    held: deque[tuple[float, socket.socket, bytes]] = deque()
    unanswered: set[socket.socket] = set()
    round_trips = 0

    def forward(to: socket.socket, data: bytes) -> None:
        with contextlib.suppress(OSError):
            if data:
                to.sendall(data)
            else:
                to.shutdown(socket.SHUT_RDWR)

    while True:
        if held:
            # epoll would round the wait up to a whole millisecond.
            select.select([poller], [], [], max(held[0][0] - time.monotonic(), 0))
        for descriptor, _ in poller.poll(0 if held else None):
            if descriptor == 0:
                if not sys.stdin.readline():
                    return
                print(round_trips, flush=True)
            elif descriptor == listener.fileno():
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", server))
                for end, other in (near, far), (far, near):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    ends[end.fileno()] = end, other, end is near
                    poller.register(end, select.EPOLLIN)
            else:
                end, other, is_client = ends[descriptor]
                try:
                    data = end.recv(1 << 16)
                except OSError:
                    data = b""
                if is_client:
                    round_trips += end not in unanswered
                    unanswered.add(end)
                    held.append((time.monotonic() + seconds, other, data))
                else:
                    unanswered.discard(other)
                    forward(other, data)
                if not data:
                    poller.unregister(end)
                    del ends[descriptor]
        now = time.monotonic()
        while held and held[0][0] <= now:
            forward(*held.popleft()[1:])


if __name__ == "__main__":
    relay(int(sys.argv[1]), float(sys.argv[2]))
