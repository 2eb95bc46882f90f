"""Whether a long history slows calls, searches or `usage` on PostgreSQL.

The ledgers of `history` are moved there with `hopgate copy-ledger`.
"""

from __future__ import annotations

import contextlib
import subprocess
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from statistics import median

from database import cpu_below, postgres, url_key, vacuum
from history import ROUNDS, SHORT_HISTORY, Call, calls, fill, index_seconds, limit_of, reports
from load import check
from results import Results, number
from servers import PATH, Bench, Gateway


@dataclass(frozen=True)
class Moved:
    gateway: Gateway
    database: int
    calls: dict[str, tuple[int, Call]]
    copy_seconds: float
    index_seconds: float

    async def cost(self, name: str) -> float:
        """The milliseconds of CPU for one call, in the gateway and the database together."""
        count, call = self.calls[name]
        before = self.gateway.cpu() + cpu_below(self.database)
        await self.gateway.agent().repeat(count, call)
        return (self.gateway.cpu() + cpu_below(self.database) - before) / count * 1e3


@contextlib.asynccontextmanager
async def moved(bench: Bench, count: int) -> AsyncIterator[Moved]:
    with bench.folder() as folder, postgres(bench) as (port, database):
        filled, keys = await fill(bench, folder, count), url_key(port)
        began = time.perf_counter()
        command = bench.command("copy-ledger", folder, keys)
        copy = subprocess.run(command, env={"HOME": str(folder), "PATH": PATH}, capture_output=True)
        check(copy.returncode == 0, "the ledger was not copied", copy.stderr)
        seconds = time.perf_counter() - began, await index_seconds(bench, folder, keys)
        # Autovacuum would else do this during the rounds, and its CPU would count as the calls'.
        vacuum(port)
        with bench.gateway(keys=keys, folder=folder) as gateway:
            yield Moved(gateway, database, reports(filled) | calls(filled), *seconds)


async def history_postgres(bench: Bench, results: Results) -> None:
    async with moved(bench, SHORT_HISTORY) as small, moved(bench, bench.stored) as large:
        for name in large.calls:
            rounds = [(await large.cost(name), await small.cost(name)) for _ in range(ROUNDS)]
            ours, other = map(median, zip(*rounds, strict=True))
            title = f"{name} on PostgreSQL: CPU with {bench.stored:,} tasks, to that with {SHORT_HISTORY:,}"
            results.ratio(title, ours, other, "ms", limit_of(name))
    seconds = [f"{bench.stored:,} tasks", number(large.copy_seconds), number(large.index_seconds)]
    results.others.append([["Moved to PostgreSQL", "Seconds to copy", "Seconds to index"], seconds])
