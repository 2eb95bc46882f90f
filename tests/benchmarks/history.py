"""Whether a long history slows calls or the start.

A thousand tasks go through the gateway, and SQL copies their rows with older ids and times.
"""

from __future__ import annotations

import contextlib
import random
import sqlite3
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from statistics import median

from load import Connection, Json, check, reply_of, text_of
from results import Results, number
from servers import Bench, Gateway

SEED_TASKS, SHORT_HISTORY = 1000, 10_000
ROUNDS, STARTS = 5, 21
COPIED = ["threads", "members", "tasks", "events", "audit", "repeats", "listings"]
IDS = {"id", "context", "thread", "task", "chain"}
# The first eight digits of an id count steps of 65.5 s. The copies span a year.
STEP_MS, YEAR_STEPS = 1 << 16, 480_000

# As in the ledger's migration.
COUNT = """INSERT INTO listing_counts SELECT reader, :span, agent, state, at - at % :span, 0, COUNT(*)
    FROM listings GROUP BY 1, 3, 4, 5"""

Call = Callable[[Connection], Awaitable[object]]


@dataclass(frozen=True)
class Filled:
    count: int
    some_ids: list[str]
    # A time with about half of the tasks after it, and how many exactly.
    middle: str
    after_middle: int


def copy_of(column: str) -> str:
    if column in IDS:
        return f":prefix || substr({column}, 9)"
    if column == "at" or column.endswith("_at"):
        return f"{column} - :age"
    return "lower(hex(randomblob(length(digest) / 2)))" if column == "digest" else column


async def fill(bench: Bench, folder: Path, count: int) -> Filled:
    """Leaves a ledger with `count` tasks in the folder."""
    with bench.gateway(folder=folder) as gateway:
        await gateway.agent().repeat(SEED_TASKS, Connection.echo)
    with contextlib.closing(sqlite3.connect(folder / "data/ledger.db", isolation_level=None)) as ledger:
        ledger.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -500000; BEGIN")
        statements = []
        for name in COPIED:
            ledger.execute(f"CREATE TEMP TABLE seed_{name} AS SELECT * FROM {name}")
            columns = [copy_of(row[1]) for row in ledger.execute(f"PRAGMA table_info({name})")]
            statements.append(f"INSERT INTO {name} SELECT {', '.join(columns)} FROM seed_{name}")
            ledger.execute(f"DELETE FROM {name}")
        ids = [row[0] for row in ledger.execute("SELECT id FROM seed_tasks")]
        copies, sample = count // SEED_TASKS, []
        for copy in range(copies, 0, -1):
            steps = copy * YEAR_STEPS // copies
            prefix = f"{int(ids[0][:8], 16) - steps:08x}"
            for statement in statements:
                ledger.execute(statement, {"prefix": prefix, "age": steps * STEP_MS})
            sample += [prefix + each[8:] for each in random.sample(ids, max(SHORT_HISTORY // copies, 1))]
        spans = ledger.execute("SELECT DISTINCT span FROM listing_counts").fetchall()
        ledger.execute("DELETE FROM listing_counts")
        for (span,) in spans:
            ledger.execute(COUNT, {"span": span})
        times = [row[0] for row in ledger.execute("SELECT at FROM listings WHERE reader = '*' ORDER BY at")]
        ledger.execute("COMMIT")
        ledger.execute("PRAGMA journal_mode = WAL")
    # Inside a burst, where the most tasks have to be counted one by one.
    middle = times[count // 2 + SEED_TASKS // 2]
    written = f"{datetime.fromtimestamp(middle // 1000, timezone.utc):%Y-%m-%dT%H:%M:%S}.{middle % 1000:03}Z"
    return Filled(count, sample, written, count - times.index(middle))


def calls(filled: Filled) -> dict[str, tuple[int, Call]]:
    """Each call, and how often a round makes it."""

    async def get(connection: Connection) -> None:
        wanted = random.choice(filled.some_ids)
        task = await connection.call("GetTask", {"id": wanted})
        check(task["id"] == wanted and reply_of(task) == text_of(task["history"][0]), "a wrong task", task)

    def page(params: Json, total: int) -> Call:
        async def call(connection: Connection) -> None:
            found = await connection.call("ListTasks", params)
            seen = (len(found["tasks"]), found["totalSize"])
            check(seen == (50, total), "a wrong page", seen)

        return call

    # Sending comes last, as it changes the totals.
    return {
        "List": (64, page({}, filled.count)),
        "List since a time": (64, page({"statusTimestampAfter": filled.middle}, filled.after_middle)),
        "Get": (2000, get),
        "Send": (2000, Connection.echo),
    }


def disk_reads(gateway: Gateway) -> int:
    """The bytes so far that the page cache did not have."""
    counts = Path(f"/proc/{gateway.process.pid}/io").read_text()
    return int(counts.split("\nread_bytes:")[1].split()[0])


async def cost(gateway: Gateway, count: int, call: Call) -> float:
    before = gateway.cpu()
    await gateway.agent().repeat(count, call)
    return (gateway.cpu() - before) / count * 1e3


async def start_ms(bench: Bench, folder: Path) -> float:
    with bench.gateway(folder=folder) as gateway:
        await gateway.agent().repeat(1, lambda connection: connection.call("ListTasks", {}), 1)
        return gateway.start_seconds * 1e3


async def history(bench: Bench, results: Results) -> None:
    with bench.folder() as empty, bench.folder() as short, bench.folder() as long:
        few = calls(await fill(bench, short, SHORT_HISTORY))
        many = calls(await fill(bench, long, bench.stored))
        size = (long / "data/ledger.db").stat().st_size / bench.stored

        starts = [(await start_ms(bench, long), await start_ms(bench, empty)) for _ in range(1 + STARTS)]
        with bench.gateway(folder=long) as large, bench.gateway(folder=short) as small:
            reads = [[f"With {bench.stored:,} tasks", "Bytes read from the disk for each call"]]
            for name in many:
                before = disk_reads(large)
                rounds = [
                    (await cost(large, *many[name]), await cost(small, *few[name])) for _ in range(ROUNDS)
                ]
                ours, other = map(median, zip(*rounds, strict=True))
                title = f"{name}: CPU with {bench.stored:,} tasks, to that with {SHORT_HISTORY:,}"
                results.ratio(title, ours, other, "ms", 1.5)
                reads.append([name, number((disk_reads(large) - before) / ROUNDS / many[name][0])])
    ours, other = map(median, zip(*starts[1:], strict=True))
    results.ratio(f"Start-up with {bench.stored:,} tasks, to that with none", ours, other, "ms", 2)
    results.others.append(reads)
    results.others.append([["Stored", "Bytes on disk"], ["An `echo` task, with its audit", f"{size:,.0f}"]])
