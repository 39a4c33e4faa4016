"""Celery. The worker is `celery --app celery_jobs worker --concurrency 1`."""

import time

from celery import Celery, Task, chord
from redis import Redis

from harness import (
    DELAY,
    SENTINELS,
    URL,
    batches_across_a_failover,
    cue,
    finish_jobs_past_a_frozen_worker,
)

if SENTINELS:
    url = ";".join(f"sentinel://{host}:{port}" for host, port in SENTINELS)
    app = Celery(broker=url, backend=url)
    app.conf.broker_transport_options = {"master_name": "mymaster"}
    app.conf.result_backend_transport_options = {"master_name": "mymaster"}
else:
    app = Celery(broker=URL, backend=URL)


@app.task
def square(number: int) -> int:
    return number * number


@app.task
def total(numbers: list[int]) -> int:
    return sum(numbers)


@app.task
def clock() -> float:
    return time.time()


@app.task(ignore_result=True)
def note(number: int) -> None:
    Redis.from_url(URL).rpush("done", number)


@app.task(bind=True)
def flaky(task: Task) -> str:
    if task.request.retries < 2:
        raise task.retry(countdown=0)
    return f"done after {task.request.retries} retries"


def check() -> None:
    # On Redis, 0 is the highest priority.
    low, high = [clock.apply_async(priority=priority) for priority in (9, 0)]
    cue("start the workers")
    assert high.get() < low.get()

    assert square.delay(7).get() == 49
    assert chord(square.s(n) for n in range(4))(total.s()).get() == 14
    assert flaky.delay().get() == "done after 2 retries"

    due = time.time() + DELAY
    assert clock.apply_async(countdown=DELAY).get() >= due

    # Remote control goes by Pub/Sub.
    assert len(app.control.ping(limit=1, timeout=60)) == 1
    cue("passed")


def check_failover() -> None:
    cue("start the workers")
    for batch in batches_across_a_failover():
        jobs = [square.delay(n) for n in batch]
        assert [job.get() for job in jobs] == [n * n for n in batch]
    cue("passed")


def check_frozen_worker() -> None:
    redis = Redis.from_url(URL)
    finish_jobs_past_a_frozen_worker(
        note.delay, lambda: [int(number) for number in redis.lrange("done", 0, -1)]
    )
