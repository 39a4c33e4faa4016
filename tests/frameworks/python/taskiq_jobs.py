"""taskiq, which has no priorities on Redis.

The worker is `taskiq worker taskiq_jobs:broker`. Delayed jobs also need
`taskiq scheduler taskiq_jobs:scheduler`.
"""

import asyncio
import time
from datetime import UTC, datetime
from typing import Any

import taskiq_redis
from taskiq import (
    AsyncBroker,
    AsyncTaskiqTask,
    Context,
    ScheduleSource,
    SimpleRetryMiddleware,
    TaskiqDepends,
    TaskiqScheduler,
)

from harness import DELAY, SENTINELS, URL, cue

broker: AsyncBroker
schedules: ScheduleSource
if SENTINELS:
    broker = taskiq_redis.RedisStreamSentinelBroker(SENTINELS, "mymaster")
    broker.with_result_backend(taskiq_redis.RedisAsyncSentinelResultBackend(SENTINELS, "mymaster"))
    schedules = taskiq_redis.RedisSentinelScheduleSource(SENTINELS, "mymaster")
else:
    broker = taskiq_redis.RedisStreamBroker(URL)
    broker.with_result_backend(taskiq_redis.RedisAsyncResultBackend(URL))
    schedules = taskiq_redis.ListRedisScheduleSource(URL)

broker.add_middlewares(SimpleRetryMiddleware())
scheduler = TaskiqScheduler(broker, [schedules])


@broker.task
async def square(number: int) -> int:
    return number * number


@broker.task
async def clock() -> float:
    return time.time()


@broker.task(retry_on_error=True)
async def flaky(context: Context = TaskiqDepends()) -> str:  # noqa: B008
    retries = int(context.message.labels.get("_retries", 0))
    if retries < 2:
        raise RuntimeError("not yet")
    return f"done after {retries} retries"


async def result_of(task: AsyncTaskiqTask[Any]) -> Any:
    return (await task.wait_result()).raise_for_error().return_value


async def produce() -> None:
    await broker.startup()
    cue("start the workers")
    assert await result_of(await square.kiq(7)) == 49
    assert await result_of(await flaky.kiq()) == "done after 2 retries"

    # taskiq schedules in whole seconds.
    due = int(time.time()) + 1 + DELAY
    kicker = clock.kicker().with_task_id("delayed")
    await kicker.schedule_by_time(schedules, datetime.fromtimestamp(due, UTC))
    assert await result_of(AsyncTaskiqTask("delayed", broker.result_backend)) >= due
    await broker.shutdown()
    cue("passed")


def check() -> None:
    asyncio.run(produce())
