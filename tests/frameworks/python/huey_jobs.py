"""Huey. The worker is `huey_consumer huey_jobs.huey`."""

import time

from huey import PriorityRedisHuey
from huey.api import Task
from redis import Sentinel

from harness import DELAY, SENTINELS, URL, cue, wait_until

if SENTINELS:
    pool = Sentinel(SENTINELS).master_for("mymaster").connection_pool
    huey = PriorityRedisHuey(connection_pool=pool)
else:
    huey = PriorityRedisHuey(url=URL)


@huey.task()
def square(number: int) -> int:
    return number * number


@huey.task()
def clock() -> float:
    return time.time()


@huey.task(retries=2, context=True)
def flaky(task: Task) -> None:
    if task.retries:
        raise RuntimeError("not yet")
    huey.put("flaky", "done on the last try")


def check() -> None:
    low, high = clock(priority=1), clock(priority=9)
    cue("start the workers")
    assert high.get(blocking=True) < low.get(blocking=True)

    assert square(7).get(blocking=True) == 49

    # Each failed try stores its error as the job's result, so this job reports another way.
    flaky()
    wait_until(lambda: huey.get("flaky") == "done on the last try")

    due = time.time() + DELAY
    assert clock.schedule(delay=DELAY).get(blocking=True) >= due
    cue("passed")
