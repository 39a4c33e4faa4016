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
