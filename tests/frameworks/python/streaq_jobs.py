"""streaq, which runs on functions. The worker is `streaq run streaq_jobs:worker`."""

import time

import anyio
from streaq import StreaqRetry, Worker

from harness import DELAY, SENTINELS, URL, cue

if SENTINELS:
    worker = Worker(sentinel_nodes=SENTINELS, priorities=["low", "high"], concurrency=1)
else:
    worker = Worker(redis_url=URL, priorities=["low", "high"], concurrency=1)


@worker.task
async def clock() -> float:
    return time.time()


@worker.task
async def flaky() -> str:
    if flaky.context.tries < 3:
        raise StreaqRetry(delay=0)
    return f"done on try {flaky.context.tries}"


async def produce() -> None:
    async with worker:
        low, high = [await clock.enqueue().start(priority=name) for name in ("low", "high")]
        cue("start the workers")
        assert (await high.result()).result < (await low.result()).result

        retried = await flaky.enqueue()
        assert (await retried.result()).result == "done on try 3"

        # streaq schedules in whole milliseconds.
        due = time.time() + DELAY - 0.001
        delayed = await clock.enqueue().start(delay=DELAY)
        assert (await delayed.result()).result >= due
    cue("passed")


def check() -> None:
    anyio.run(produce)
