"""One hot stream, split by customer so that it spreads over the shards."""

import argparse
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from redis import RedisCluster

# Several times as many as there will ever be shards. Changing it moves customers between streams.
PARTITIONS = [f"orders:{number}" for number in range(32)]


def partition_of(customer: str) -> str:
    return PARTITIONS[zlib.crc32(customer.encode()) % len(PARTITIONS)]


def drain(client: RedisCluster, partition: str) -> list[dict[str, str]]:
    """One reader for each partition keeps its customers' orders in order."""
    orders: list[dict[str, str]] = []
    while True:
        reply: Any = client.xreadgroup("billing", "worker", {partition: ">"}, count=100)
        if not reply:
            return orders
        for order_id, order in reply[0][1]:
            orders.append(order)
            client.xack(partition, "billing", order_id)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--url", default="redis://127.0.0.1:6379", help="any node of any shard"
    )
    client = RedisCluster.from_url(parser.parse_args().url, decode_responses=True)
    for partition in PARTITIONS:
        if not client.exists(partition):
            client.xgroup_create(partition, "billing", id="0", mkstream=True)

    for number in range(5):
        for customer in (f"customer-{it}" for it in range(40)):
            client.xadd(
                partition_of(customer), {"customer": customer, "number": number}
            )

    billed: dict[str, list[int]] = defaultdict(list)
    with ThreadPoolExecutor() as readers:
        for orders in readers.map(
            lambda partition: drain(client, partition), PARTITIONS
        ):
            for order in orders:
                billed[order["customer"]].append(int(order["number"]))

    shards = {client.get_node_from_key(it) for it in PARTITIONS}  # type: ignore[no-untyped-call]
    in_order = sum(numbers == sorted(numbers) for numbers in billed.values())
    print(f"billed {sum(map(len, billed.values()))} orders from {len(shards)} shards")
    print(f"{in_order} of {len(billed)} customers' orders came in order")


if __name__ == "__main__":
    main()
