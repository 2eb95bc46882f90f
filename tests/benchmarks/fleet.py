"""What nodes on PostgreSQL add: tasks a second, round trips for a task, and admission beside streams."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import quantiles

from costs import CHUNKS_AGENT
from database import cpu_below, postgres, url_key
from distance import Distance, distance
from load import check, message
from results import Results, Target, number
from servers import Bench, Gateway

CONNECTIONS_PER_NODE = 16
WARM_UP_SECONDS, SECONDS = 2, 7
ROUND_TRIP_SECONDS = 0.002
STREAMS, CHUNK_MILLISECONDS, ADMISSIONS = 100, 50, 500
# From this share of all cores on, more nodes on the same machine can add nothing.
FULL = 0.9
# The share that must be the benchmark's own work. The kernel's work for the disk is not counted in it.
OURS = 0.7


def core_ticks() -> tuple[int, int]:
    """How long the cores that this process may use have been idle, and how long they have been up."""
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    cores = [[int(ticks) for ticks in line[1:9]] for line in lines if line[0] in ours]
    return sum(core[3] + core[4] for core in cores), sum(map(sum, cores))


@dataclass(frozen=True)
class Fleet:
    nodes: list[Gateway]
    database: int | None = None
    relay: Distance | None = None

    def meters(self) -> list[float]:
        database = cpu_below(self.database) if self.database else 0
        cpu = [sum(node.cpu() for node in self.nodes), database, self.relay.cpu() if self.relay else 0]
        return [time.perf_counter(), *core_ticks(), *cpu, time.process_time()]


@contextlib.contextmanager
def on_postgres(bench: Bench, nodes: int, is_far: bool) -> Iterator[Fleet]:
    with postgres(bench) as (port, database), contextlib.ExitStack() as stack:
        relay = stack.enter_context(distance(port, ROUND_TRIP_SECONDS)) if is_far else None
        url = url_key(relay.port if relay else port)
        gateways = [stack.enter_context(bench.gateway(CHUNKS_AGENT, url)) for _ in range(nodes)]
        yield Fleet(gateways, database, relay)


@dataclass(frozen=True)
class Throughput:
    per_second: float
    # The share of all cores that was in use, by any process.
    busy: float
    # Of the nodes, the database, the relay and the load.
    cpu_per_task: list[float]

    def fills_the_cores(self) -> bool:
        ours = sum(self.cpu_per_task) * self.per_second / len(os.sched_getaffinity(0))
        return self.busy >= FULL and ours >= OURS

    def cells(self) -> list[str]:
        costs = [number(seconds * 1e3) if seconds else "" for seconds in self.cpu_per_task]
        return [number(self.per_second), *costs, f"{self.busy:.0%}"]


async def throughput(fleet: Fleet) -> Throughput:
    async def client(node: Gateway, until: float) -> int:
        async with node.agent().connected() as connection:
            done = 0
            while time.perf_counter() < until:
                await connection.echo()
                done += 1
            return done

    async def load(seconds: float) -> int:
        until = time.perf_counter() + seconds
        return sum(
            await asyncio.gather(*(client(node, until) for node in fleet.nodes * CONNECTIONS_PER_NODE))
        )

    earlier, before = await load(WARM_UP_SECONDS), fleet.meters()
    tasks = await load(SECONDS)
    seconds, idle, up, *cpu = (now - then for now, then in zip(fleet.meters(), before, strict=True))
    async with fleet.nodes[-1].agent().connected() as connection:
        stored = (await connection.call("ListTasks", {}))["totalSize"]
    check(stored == earlier + tasks, "the last node does not see every task once", stored)
    return Throughput(tasks / seconds, 1 - idle / up, [each / tasks for each in cpu])


async def round_trips(fleet: Fleet, tasks: int) -> float:
    """For one task at a time, so that none shares a trip with another. All nodes' trips count."""
    assert fleet.relay
    async with fleet.nodes[0].agent().connected() as connection:
        before = fleet.relay.round_trips()
        for _ in range(tasks):
            await connection.echo()
        return (fleet.relay.round_trips() - before) / tasks


async def admission_p99(fleet: Fleet) -> float:
    """The milliseconds until a send has its task's id, one at a time and to each node in turn."""
    async with contextlib.AsyncExitStack() as stack:
        doors = [await stack.enter_async_context(node.agent().connected()) for node in fleet.nodes]
        times = []
        for door in itertools.islice(itertools.cycle(doors), ADMISSIONS):
            began = time.perf_counter()
            sent = await door.call(
                "SendMessage", message("hi") | {"configuration": {"returnImmediately": True}}
            )
            times.append((time.perf_counter() - began) * 1e3)
            check(sent["task"]["id"], "a task was not admitted", sent)
            await asyncio.sleep(0.005)
    return quantiles(times, n=100)[-1]


@contextlib.asynccontextmanager
async def streaming(fleet: Fleet) -> AsyncIterator[list[int]]:
    """Keeps turns streaming to their clients. Gives how many pieces of text each client has had so far."""
    pieces, tasks = [0] * STREAMS, {}

    async def read(index: int, node: Gateway, has_begun: asyncio.Event) -> None:
        async with node.agent("chunks").connected() as connection:
            async for event in connection.stream(f"chunks 100000 {CHUNK_MILLISECONDS}"):
                if "task" in event:
                    tasks[event["task"]["id"]] = node
                if "artifactUpdate" in event:
                    pieces[index] += 1
                    has_begun.set()
        has_begun.set()

    readers = []
    try:
        for index, node in zip(range(STREAMS), itertools.cycle(fleet.nodes)):
            has_begun = asyncio.Event()
            readers.append(asyncio.create_task(read(index, node, has_begun)))
            await has_begun.wait()
        yield pieces
        check(not any(reader.done() for reader in readers), "a turn stopped streaming")
    finally:
        for task, node in tasks.items():
            async with node.agent("chunks").connected() as connection:
                await connection.call("CancelTask", {"id": task})
        await asyncio.gather(*readers)


async def admission_beside_streams(fleet: Fleet, results: Results) -> None:
    at_rest = await admission_p99(fleet)
    async with streaming(fleet) as pieces:
        before, began = list(pieces), time.perf_counter()
        beside = await admission_p99(fleet)
        grown = [now - then for now, then in zip(pieces, before, strict=True)]
        check(min(grown) > 0, "a stream stood still", grown)
        rate = number(sum(grown) / (time.perf_counter() - began))
    title = f"Admission's p99 while {STREAMS} turns stream {rate} events a second, to that at rest"
    results.ratio(title, beside, at_rest, "ms", 3)


async def fleet(bench: Bench, results: Results) -> None:
    costs = [f"{whose} CPU per task, ms" for whose in ("Nodes'", "Database's", "Relay's", "Load's")]
    rows = [["Ledger", "Nodes", "`echo` tasks a second", *costs, "Cores in use"]]
    results.others.append(rows)

    async def measure(ledger: str, fleet: Fleet) -> Throughput:
        found = await throughput(fleet)
        rows.append([ledger, str(len(fleet.nodes)), *found.cells()])
        return found

    with bench.gateway() as alone:
        await measure("SQLite", Fleet([alone]))
    for count in 1, 3:
        with on_postgres(bench, count, is_far=False) as near:
            await measure("PostgreSQL", near)
    with on_postgres(bench, 1, is_far=True) as far:
        one = await measure("PostgreSQL, 2 ms away", far)
    with on_postgres(bench, 3, is_far=True) as far:
        three = await measure("PostgreSQL, 2 ms away", far)
        trips = await round_trips(far, 100)
        await admission_beside_streams(far, results)

    def gain(title: str, other: Throughput, least: float, is_excused: bool = False) -> None:
        measured = f"{number(three.per_second)} / {number(other.per_second)} a second"
        measured += f", with {three.busy:.0%} of the cores in use"
        figure = three.per_second / other.per_second
        results.targets.append(Target(title, measured, figure, least, is_least=True, is_excused=is_excused))

    measured = f"{number(trips)}"
    if bench.release:
        with on_postgres(replace(bench, binary=bench.release), 3, is_far=True) as far:
            released = await measure("The release, 2 ms away", far)
            measured += f", and the release {number(await round_trips(far, 20))}"
        gain("Three nodes 2 ms from PostgreSQL, to the release's", released, 8)
    title = "Three nodes 2 ms from PostgreSQL, to one with a third of the clients, or full cores"
    gain(title, one, 2, is_excused=three.fills_the_cores())
    results.targets.append(Target("Round trips to PostgreSQL for one `echo` task", measured, trips, 10, ""))
