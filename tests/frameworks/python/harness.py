"""What the Rust side of the tests tells a program, and what a program tells it."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

# Only one of these two is set.
URL = os.environ.get("REDIS_URL", "")
SENTINELS = [
    (host, int(port))
    for address in os.environ.get("SENTINELS", "").split(",")
    if address
    for host, port in [address.split(":")]
]

# Seconds by which a delayed job is put off.
DELAY = 1


def cue(line: str) -> None:
    print(line, flush=True)


def wait_until(condition: Callable[[], object]) -> None:
    """Has no deadline, since the Rust side has one."""
    while not condition():
        time.sleep(0.02)


def batches_across_a_failover() -> Iterator[range]:
    """Yields numbers to make jobs of, from before the leader is killed until after."""
    yield range(5)
    cue("kill the leader")
    start = 5
    while not Path("killed").exists():
        yield range(start, start + 5)
        start += 5
    yield range(start, start + 5)


def finish_jobs_past_a_frozen_worker(
    enqueue: Callable[[int], object], done: Callable[[], list[int]]
) -> None:
    """Queues jobs once the waiting worker's node is frozen. Each must then be done, once."""
    cue("start the workers")
    enqueue(0)
    wait_until(done)
    cue("freeze the worker's node")
    wait_until(Path("frozen").exists)
    for number in range(1, 20):
        enqueue(number)
    cue("kill the worker's node")
    wait_until(lambda: len(done()) >= 20)
    assert sorted(done()) == list(range(20))
    cue("passed")
