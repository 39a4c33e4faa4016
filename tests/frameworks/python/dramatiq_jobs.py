"""Dramatiq. The worker is `dramatiq dramatiq_jobs`.

Its priorities only order the jobs that a worker has fetched, so the broker has no part in them.
"""

import time
from typing import Any

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import CurrentMessage
from dramatiq.results import Results
from dramatiq.results.backends.redis import RedisBackend
from redis import Redis, Sentinel

from harness import DELAY, SENTINELS, URL, cue

# Waiting for a result can outlast the 5 seconds after which redis-py gives up by default.
if SENTINELS:
    client = Sentinel(SENTINELS).master_for("mymaster", socket_timeout=None)
else:
    client = Redis.from_url(URL, socket_timeout=None)

broker = RedisBroker(client=client)
broker.add_middleware(Results(backend=RedisBackend(client=client), store_results=True))
broker.add_middleware(CurrentMessage())
dramatiq.set_broker(broker)


@dramatiq.actor
def square(number: int) -> int:
    return number * number


@dramatiq.actor
def clock() -> float:
    return time.time()


@dramatiq.actor(min_backoff=10)
def flaky() -> str:
    message = CurrentMessage.get_current_message()
    retries = message.options.get("retries", 0) if message else 0
    if retries < 1:
        raise RuntimeError("not yet")
    return f"done after {retries} retry"


def result_of(message: dramatiq.Message[Any]) -> Any:
    return message.get_result(block=True, timeout=60_000)


def check() -> None:
    squares = [square.send(n) for n in range(5)]
    retried = flaky.send()
    cue("start the workers")
    assert [result_of(message) for message in squares] == [0, 1, 4, 9, 16]

    # Dramatiq schedules in whole milliseconds.
    due = time.time() + DELAY - 0.001
    assert result_of(clock.send_with_options(delay=DELAY * 1000)) >= due
    assert result_of(retried) == "done after 1 retry"

    # This returns once every message is acknowledged.
    broker.join("default")
    cue("passed")
