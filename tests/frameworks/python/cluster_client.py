"""redis-py in cluster mode. It works until the file `stop` exists."""

import os
from pathlib import Path

from redis import RedisCluster

QUEUES = [f"python-{number}" for number in range(20)]


def main() -> None:
    client = RedisCluster(host="127.0.0.1", port=int(os.environ["PORTS"].split(",")[0]))
    for queue in QUEUES:
        client.xgroup_create(queue, "workers", "0", mkstream=True)
    rounds = 0
    while not Path("stop").exists():
        pipeline = client.pipeline()  # type: ignore[no-untyped-call]
        for queue in QUEUES:
            pipeline.xadd(queue, {"round": rounds})
        for queue, added in zip(QUEUES, pipeline.execute(), strict=True):
            read = client.xreadgroup("workers", "python", {queue: ">"})
            assert read == [[queue.encode(), [(added, {b"round": b"%d" % rounds})]]], read
            assert client.xack(queue, "workers", added) == 1
        rounds += 1
        print("working", flush=True)
    assert sorted(client.scan_iter("python-*")) == sorted(queue.encode() for queue in QUEUES)
    print("passed")


if __name__ == "__main__":
    main()
