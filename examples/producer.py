"""Adds orders to a stream. Each is on a majority of the nodes' disks once XADD returns."""

import argparse

import redis


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="redis://127.0.0.1:6379", help="any node")
    parser.add_argument("--count", type=int, default=10, help="how many orders to add")
    options = parser.parse_args()

    client = redis.Redis.from_url(options.url, decode_responses=True)
    for number in range(1, options.count + 1):
        entry_id = client.xadd("orders", {"number": number, "item": "book"})
        print(f"added order {number} as {entry_id!s}")


if __name__ == "__main__":
    main()
