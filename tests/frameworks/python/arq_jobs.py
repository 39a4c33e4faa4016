"""arq, which has no priorities. The worker is `arq arq_jobs.WorkerSettings`."""

import asyncio
import time
from typing import Any

from arq import Retry, create_pool
from arq.connections import RedisSettings

from harness import DELAY, SENTINELS, URL, cue

if SENTINELS:
    settings = RedisSettings(host=SENTINELS, sentinel=True, sentinel_master="mymaster")
else:
    settings = RedisSettings.from_dsn(URL)


async def square(context: dict[str, Any], number: int) -> int:
    return number * number


async def clock(context: dict[str, Any]) -> float:
    return time.time()


async def flaky(context: dict[str, Any]) -> str:
    if context["job_try"] < 3:
        raise Retry
    return f"done on try {context['job_try']}"


class WorkerSettings:
    functions = (square, clock, flaky)
    redis_settings = settings
    poll_delay = 0.05


async def produce() -> None:
    pool = await create_pool(settings)

    async def run(function: str, *arguments: Any, **options: Any) -> Any:
        job = await pool.enqueue_job(function, *arguments, **options)
        assert job
        return await job.result(poll_delay=0.05)

    cue("start the workers")
    assert await run("square", 7, _job_id="seven") == 49
    assert await pool.enqueue_job("square", 7, _job_id="seven") is None
    assert await run("flaky") == "done on try 3"

    # arq schedules in whole milliseconds.
    due = time.time() + DELAY - 0.001
    assert await run("clock", _defer_by=DELAY) >= due
    cue("passed")


def check() -> None:
    asyncio.run(produce())
