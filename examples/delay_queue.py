"""A delay queue on a sorted set. A job's score is the time at which it is due."""

import argparse
import time

import redis


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="redis://127.0.0.1:6379", help="any node")
    client = redis.Redis.from_url(parser.parse_args().url, decode_responses=True)
    now = time.time()
    client.zadd(
        "delayed", {"third": now + 0.6, "first": now + 0.2, "second": now + 0.4}
    )

    def move_due_job(pipe: redis.client.Pipeline) -> None:
        """Moves a job to the work queue in one step, or not at all if another mover came first."""
        for job in pipe.zrangebyscore("delayed", "-inf", time.time(), start=0, num=1):
            pipe.multi()
            pipe.zrem("delayed", str(job))
            pipe.rpush("due", str(job))

    while client.exists("delayed", "due"):
        client.transaction(move_due_job, "delayed")
        if popped := client.blpop("due", timeout=0.05):
            print(f"ran {popped[1]!s}")


if __name__ == "__main__":
    main()
