"""An order pipeline: four workers, each customer's events in order, retries and dead letters.

The producer sends every event twice, as one does after a lost reply. The payment service
is busy once, and one address is wrong until an operator corrects it.
"""

import argparse
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import redis

STREAM = "shop:orders"
DEAD_LETTERS = "shop:orders:dead"
GROUP = "fulfilment"
CUSTOMERS = ("ada", "bob", "cy")
STEPS = ("placed", "paid", "shipped")
WORKERS = 4


class Busy(Exception):
    """Another try may succeed."""


class Shop:
    """Stands for the services that the workers call."""

    def __init__(self) -> None:
        self.history: dict[str, list[str]] = defaultdict(list)
        self.has_been_busy = threading.Event()

    def handle(self, event: dict[str, str]) -> None:
        if (event["customer"], event["step"]) == (
            "bob",
            "paid",
        ) and not self.has_been_busy.is_set():
            self.has_been_busy.set()
            raise Busy("the payment service is busy")
        if event["step"] == "shipped" and not event["address"]:
            raise ValueError("there is no address")
        self.history[event["customer"]].append(event["step"])


def set_up(client: Any) -> None:
    client.delete(STREAM, DEAD_LETTERS)
    client.execute_command(
        *("MQ.RULE", STREAM, "ORDERBY", "customer"),
        *("ACKWAIT", 30_000, "RETRYDELAY", 200, "BACKOFF", 60_000),
        *("MAXDELIVER", 5, "DEADLETTER", "{key}:dead"),
        *("ACKED", "QUOTA", 100_000),
    )
    client.xgroup_create(STREAM, GROUP, id="0", mkstream=True)


def produce(client: Any) -> None:
    for step in STEPS:
        for customer in CUSTOMERS:
            address = "" if customer == "cy" else "1 High Street"
            for _attempt in range(2):
                client.execute_command(
                    *("XADD", STREAM, "IDMP", "checkout", f"{customer}:{step}", "*"),
                    *("customer", customer, "step", step, "address", address),
                )


def has_work(client: Any) -> bool:
    [group] = client.xinfo_groups(STREAM)
    return bool(group["lag"] or group["pending"])


def work(client: Any, shop: Shop, name: str) -> None:
    """A real worker would loop for ever."""
    while has_work(client):
        reply = client.xreadgroup(GROUP, name, {STREAM: ">"}, count=1, block=100)
        for _stream, [(event_id, event)] in reply or []:
            nack = ("MQ.NACK", STREAM, GROUP, event_id)
            try:
                shop.handle(event)
            except Busy as error:
                client.execute_command(*nack, "REASON", str(error))
            except ValueError as error:
                client.execute_command(*nack, "FATAL", "REASON", str(error))
            else:
                client.xack(STREAM, GROUP, event_id)


def run_workers(client: Any, shop: Shop) -> None:
    with ThreadPoolExecutor(WORKERS) as pool:
        for worker in [
            pool.submit(work, client, shop, f"worker-{n}") for n in range(WORKERS)
        ]:
            worker.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="redis://127.0.0.1:6379", help="any node")
    client: Any = redis.Redis.from_url(parser.parse_args().url, decode_responses=True)
    shop = Shop()
    set_up(client)
    produce(client)
    run_workers(client, shop)

    for _id, letter in client.xrange(DEAD_LETTERS):
        print(f"not {letter['step']} for {letter['customer']}: {letter['mq.reason']}")
    client.execute_command(
        "MQ.REPLAY", DEAD_LETTERS, STREAM, GROUP, "SET", "address", "2 Mill Lane"
    )
    run_workers(client, shop)

    for customer in CUSTOMERS:
        print(f"{customer}: {', '.join(shop.history[customer])}")


if __name__ == "__main__":
    main()
