"""A Celery application that is moved from one server to another. Both programs end on SIGTERM."""

import signal
import threading
from pathlib import Path

from celery import Celery

from harness import DELAY, URL

app = Celery(broker=URL, backend=URL)


def append(file: str, number: int) -> None:
    with open(file, "a") as lines:
        lines.write(f"{number}\n")


@app.task
def note(number: int) -> None:
    append("done", number)


def produce() -> None:
    """Queues plain, delayed and prioritized jobs in turn."""
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    queued = Path("queued")
    number = len(queued.read_text().splitlines()) if queued.exists() else 0
    while not stopped.wait(0.02):
        countdown = DELAY if number % 3 == 1 else None
        note.apply_async((number,), countdown=countdown, priority=number % 3 * 3)
        append("queued", number)
        number += 1
