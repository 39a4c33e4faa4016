"""A work queue on lists. A job waits in its worker's own list until it is done."""

import argparse

import redis


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="redis://127.0.0.1:6379", help="any node")
    client = redis.Redis.from_url(parser.parse_args().url, decode_responses=True)
    client.rpush("jobs", "resize cat.png", "resize dog.png")

    # An earlier run of this worker takes a job, and dies.
    client.lmove("jobs", "jobs:ada", "LEFT", "RIGHT")

    # So each run begins by putting back what it finds in its list.
    while job := client.lmove("jobs:ada", "jobs", "RIGHT", "LEFT"):
        print(f"recovered {job!s}")

    while job := client.blmove("jobs", "jobs:ada", timeout=1):
        print(f"did {job!s}")
        client.lrem("jobs:ada", 1, str(job))


if __name__ == "__main__":
    main()
