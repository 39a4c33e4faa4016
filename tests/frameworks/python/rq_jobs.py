"""RQ."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from redis import Redis, Sentinel
from rq import Queue, Retry, Worker, get_current_job
from rq.job import Job

from harness import DELAY, SENTINELS, URL, batches_across_a_failover, cue, wait_until

if SENTINELS:
    connection = Sentinel(SENTINELS).master_for("mymaster")
else:
    connection = Redis.from_url(URL)

high, low = Queue("high", connection), Queue("low", connection)


def square(number: int) -> int:
    return number * number


def clock() -> float:
    return time.time()


def flaky() -> str:
    job = get_current_job()
    if job and job.retries_left:
        raise RuntimeError("not yet")
    return "done on the last try"


def work() -> None:
    Worker([high, low], connection=connection).work(with_scheduler=True)


def result_of(job: Job) -> Any:
    wait_until(lambda: job.is_finished)
    return job.return_value(refresh=True)


def check() -> None:
    second, first = low.enqueue(clock), high.enqueue(clock)
    cue("start the workers")
    assert result_of(first) < result_of(second)

    assert result_of(low.enqueue(square, 7)) == 49
    assert result_of(low.enqueue(flaky, retry=Retry(max=2))) == "done on the last try"

    hopeless = low.enqueue(square, "seven")
    wait_until(lambda: hopeless.is_failed)
    assert low.failed_job_registry.get_job_ids() == [hopeless.id]

    # RQ schedules in whole seconds.
    due = int(time.time()) + 1 + DELAY
    assert result_of(low.enqueue_at(datetime.fromtimestamp(due, UTC), clock)) >= due
    cue("passed")


def check_failover() -> None:
    cue("start the workers")
    for batch in batches_across_a_failover():
        jobs = [low.enqueue(square, n) for n in batch]
        assert [result_of(job) for job in jobs] == [n * n for n in batch]
    cue("passed")


def check_outage() -> None:
    cue("start the workers")
    assert result_of(low.enqueue(square, 2)) == 4
    cue("stop the majority")
    wait_until(Path("restarted").exists)
    connection.connection_pool.disconnect()
    assert result_of(low.enqueue(square, 3)) == 9
    cue("passed")
