"""Ships orders as one member of a consumer group. Run several, on any nodes.

An order stays pending until it is acknowledged. If its consumer dies first, another
claims it, so an order may be seen twice but is never lost.
"""

import argparse
import contextlib
from typing import Any

import redis

STREAM = "orders"
GROUP = "shipping"
BATCH = 10
# Shorter than redis-py's socket timeout.
BLOCK_MS = 2_000

Entry = tuple[str, dict[str, str]]


def join_group(client: redis.Redis) -> None:
    try:
        client.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
    except redis.ResponseError as error:
        if not str(error).startswith("BUSYGROUP"):
            raise


def abandoned_orders(client: redis.Redis, name: str, idle_ms: int) -> list[Entry]:
    cursor = "0-0"
    while True:
        reply: Any = client.xautoclaim(STREAM, GROUP, name, idle_ms, cursor, BATCH)
        cursor, entries, _deleted = reply
        if entries or cursor == "0-0":
            return list(entries)


def new_orders(client: redis.Redis, name: str) -> list[Entry]:
    reply: Any = client.xreadgroup(GROUP, name, {STREAM: ">"}, BATCH, BLOCK_MS)
    return [entry for _stream, entries in reply or [] for entry in entries]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="this consumer's name in the group")
    parser.add_argument("--url", default="redis://127.0.0.1:6379", help="any node")
    parser.add_argument(
        "--claim-after",
        type=int,
        default=30_000,
        metavar="MS",
        help="take over an order that has been pending for this long",
    )
    options = parser.parse_args()
    name = options.name

    client = redis.Redis.from_url(options.url, decode_responses=True)
    join_group(client)
    while True:
        orders = abandoned_orders(client, name, options.claim_after)
        for entry_id, order in orders or new_orders(client, name):
            print(f"{name} shipped order {order.get('number')}", flush=True)
            client.xack(STREAM, GROUP, entry_id)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
