"""Redelivery, dead letters, a delayed message and retention, all left to the broker.

The worker knows only XREADGROUP and XACK. It crashes once on one order, and every
time on another.
"""

import argparse
from collections import Counter
from typing import Any

import redis

STREAM = "invoices"
DEAD_LETTERS = "invoices:dead"
GROUP = "billing"


def set_up(client: Any) -> None:
    client.delete(STREAM, DEAD_LETTERS)
    client.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
    client.execute_command(
        *("MQ.POLICY", STREAM, GROUP),
        *("ACKWAIT", 500, "BACKOFF", 1000),
        *("MAXDELIVER", 3, "DEADLETTER", DEAD_LETTERS),
        *("CONSUMERTTL", 60_000),
    )
    client.execute_command("MQ.RETENTION", STREAM, "ACKED")


def work_once(client: Any, crashes: Counter[str]) -> None:
    """Handles one order, if any comes. A crash is simply a missing XACK."""
    reply = client.xreadgroup(GROUP, "ada", {STREAM: ">"}, count=1, block=100)
    for _stream, [(entry_id, order)] in reply or []:
        item = order["item"]
        if crashes[item] > 0:
            crashes[item] -= 1
            print(f"crashed on the {item}")
        else:
            client.xack(STREAM, GROUP, entry_id)
            print(f"billed the {item}")


def work_until_empty(client: Any, crashes: Counter[str]) -> None:
    """Retention empties the stream once every order is acknowledged or dead."""
    while client.execute_command("MQ.SCHEDULED", STREAM) or client.xlen(STREAM):
        work_once(client, crashes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="redis://127.0.0.1:6379", help="any node")
    client: Any = redis.Redis.from_url(parser.parse_args().url, decode_responses=True)
    set_up(client)

    client.xadd(STREAM, {"item": "book"})
    client.xadd(STREAM, {"item": "piano"})
    client.execute_command("MQ.SCHEDULE", STREAM, "IN", 1000, "item", "reminder")
    work_until_empty(client, Counter(book=1, piano=99))

    for _id, letter in client.xrange(DEAD_LETTERS):
        print(f"gave up on the {letter['item']} after {letter['mq.deliveries']} tries")

    # The bug is fixed, so the dead letters get another chance.
    _cursor, count = client.execute_command("MQ.REPLAY", DEAD_LETTERS, STREAM, GROUP)
    print(f"replayed {count}")
    while client.xpending(STREAM, GROUP)["pending"]:
        work_once(client, Counter())


if __name__ == "__main__":
    main()
