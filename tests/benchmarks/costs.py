"""What a task, a chunk, an open stream and doing nothing cost, beside the peers."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from statistics import median

from load import Connection, Json, check, read_to_end
from results import Results, Target
from servers import HOPGATE, JS, PYTHON, PYTHON_SQLITE, RUST, Bench, Gateway, Server

ROUNDS = 5
# A round takes about a second.
TASKS_PER_ROUND = {HOPGATE: 3000, RUST: 3000, JS: 3000, PYTHON: 320, PYTHON_SQLITE: 64}
IDLE_SECONDS = 30
# The gateway indexes settled tasks for search every 10 s. That CPU belongs to the tasks.
INDEX_SECONDS = 12

# `chunks N MS` as a CLI: one JSON line, and one write, for each chunk.
CHUNKS_SCRIPT = """
import os, time
_, count, pause = input().split()
start = time.monotonic()
for index in range(int(count)):
    if int(pause):
        time.sleep(max(start + index * int(pause) / 1000 - time.monotonic(), 0))
    os.write(1, b'{"text":"%063d "}\\n' % index)
"""
CHUNKS_AGENT = f"""
[launchers.chunks]
command = ["/usr/bin/python3", "-Ic", {json.dumps(CHUNKS_SCRIPT)}]
output = "jsonl"
pointers.text = "/text"
briefing = false

[agents.chunks]
launcher = "chunks"
"""


async def echo(bench: Bench, results: Results) -> None:
    with contextlib.ExitStack() as running:
        servers = {name: running.enter_context(bench.server(name)) for name in [HOPGATE, *bench.peers]}

        async def cpu_after(rounds: int) -> dict[str, float]:
            # The servers take turns, so that noise hits all alike.
            for _ in range(rounds):
                for name, server in servers.items():
                    await server.agent().repeat(TASKS_PER_ROUND[name], Connection.echo)
            await asyncio.sleep(INDEX_SECONDS)
            return {name: server.cpu() for name, server in servers.items()}

        before, after = await cpu_after(1), await cpu_after(ROUNDS)
    costs = {name: (after[name] - before[name]) / ROUNDS / TASKS_PER_ROUND[name] * 1e3 for name in servers}
    results.compare("CPU per `echo` task", "ms", costs)
    results.ratio("CPU per task, to JavaScript's", costs[HOPGATE], costs.get(JS), "ms", 1)
    results.ratio(
        "CPU per task, to Python's with SQLite", costs[HOPGATE], costs.get(PYTHON_SQLITE), "ms", 1 / 50
    )


async def chunk_cost(server: Server, count: int, pause: int, rounds: int) -> tuple[float, float]:
    """A whole task's microseconds over its chunks, and how many events carried them."""
    answer = "".join(f"{index:063} " for index in range(count))
    costs, events = [], []
    async with server.agent("chunks").connected() as connection:
        for _ in range(rounds):
            before = server.cpu()
            events.append(await read_to_end(connection.stream(f"chunks {count} {pause}"), answer))
            costs.append((server.cpu() - before) / count * 1e6)
    return median(costs), median(events)


async def chunks(bench: Bench, results: Results) -> None:
    few: dict[str, float] = {}
    many: dict[str, float] = {}
    paced: dict[str, float] = {}
    carried = [["Chunks from the CLI", "Events that hopgate sent"]]
    for name in [HOPGATE, *bench.peers]:
        with bench.server(name, CHUNKS_AGENT) as server:
            await chunk_cost(server, 100, 0, 1)
            few[name], _ = await chunk_cost(server, 100, 0, 1 if name == PYTHON_SQLITE else ROUNDS)
            # The slow ones take many seconds for 4,000 chunks, and with SQLite minutes.
            if name == PYTHON_SQLITE:
                continue
            rounds = 3 if name in (HOPGATE, RUST) else 1
            many[name], at_once = await chunk_cost(server, 4000, 0, rounds)
            if name in (HOPGATE, RUST):
                paced[name], apart = await chunk_cost(server, 4000, 1, rounds)
            if name == HOPGATE:
                start, _ = await chunk_cost(server, 1, 1, 3 * ROUNDS)
                hundred, _ = await chunk_cost(server, 100, 1, 3 * ROUNDS)
                further = ((paced[name] * 4000 - start) / 3999, (hundred * 100 - start) / 99)
                carried += [["4,000 at once", f"{at_once:,}"], ["4,000, 1 ms apart", f"{apart:,}"]]
    results.compare("CPU per chunk of 100", "µs", few)
    results.compare("CPU per chunk of 4,000", "µs", many)
    results.compare("CPU per chunk of 4,000, 1 ms apart", "µs", paced)
    results.ratio("CPU per chunk of 4,000, to Rust's", many[HOPGATE], many.get(RUST), "µs", 1 / 10)
    results.ratio("The same 1 ms apart, to Rust's", paced[HOPGATE], paced.get(RUST), "µs", 1 / 10)
    results.ratio("CPU per chunk of 4,000, to that of 100", many[HOPGATE], few[HOPGATE], "µs", 1.5)
    results.ratio("The same 1 ms apart, less a task of one chunk", *further, "µs", 1.5)
    results.others.append(carried)


async def rss_with_streams(bench: Bench, name: str, count: int) -> tuple[float, float]:
    """Holds `count` tasks, each with a stream, and gives the RSS and its anonymous part.

    Afterwards every stream must bring its own answer.
    """
    held: list[tuple[Connection, AsyncIterator[Json], str]] = []
    numbers = iter(range(count))

    async def open_streams() -> None:
        for index in numbers:
            connection, text = await server.agent().connect(), f"hold {index:059}"
            events = connection.stream(text)
            held.append((connection, events, text))
            check("task" in await anext(events), "a stream did not start with its task")

    with bench.server(name) as server:
        if isinstance(server, Gateway):
            server.admin("pause")
        await asyncio.gather(*(open_streams() for _ in range(16)))
        # Long enough for a keep-alive on every stream.
        await asyncio.sleep(3)
        rss = server.rss(), server.rss("RssAnon")
        if isinstance(server, Gateway):
            server.admin("resume")
        async with server.agent().connected() as connection:
            await connection.send("release", "release")
        for connection, events, text in held:
            await read_to_end(events, text)
            connection.close()
    return rss


async def streams(bench: Bench, results: Results) -> None:
    both = {name: await rss_with_streams(bench, name, 1000) for name in [HOPGATE, *bench.peers]}
    rss, anonymous = ({name: figures[part] for name, figures in both.items()} for part in (0, 1))
    tenfold, _ = await rss_with_streams(bench, HOPGATE, 10_000)
    results.compare("RSS with 1,000 open streams", "MiB", rss)
    results.compare("Of that, not mapped from files", "MiB", anonymous)
    results.ratio("RSS with 1,000 streams, to Rust's", rss[HOPGATE], rss.get(RUST), "MiB", 1)
    results.ratio("RSS with 10,000 streams, to that with 1,000", tenfold, rss[HOPGATE], "MiB", 10)
    results.ratio("RSS with 10,000 streams, to Rust's with 1,000", tenfold, rss.get(RUST), "MiB", 10)


async def idle(bench: Bench, results: Results) -> None:
    with bench.gateway() as gateway:
        await gateway.agent().repeat(1000, Connection.echo)
        await asyncio.sleep(INDEX_SECONDS)
        before = gateway.cpu()
        await asyncio.sleep(IDLE_SECONDS)
        used = gateway.cpu() - before
        await gateway.agent().repeat(1, Connection.echo)
    measured = f"{used * 1e3:.2f} ms in {IDLE_SECONDS} s"
    results.targets.append(Target("Idle, of one core", measured, used / IDLE_SECONDS * 100, 0.1, "%"))
