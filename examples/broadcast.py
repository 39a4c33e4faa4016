"""A broadcast on Pub/Sub, heard in each of redis-py's three ways."""

import argparse
import queue

import redis


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="redis://127.0.0.1:6379", help="any node")
    client = redis.Redis.from_url(parser.parse_args().url, decode_responses=True)
    heard: queue.Queue[str] = queue.Queue()
    listening, polling, threaded = (client.pubsub() for _ in range(3))
    listening.subscribe("invalidate")
    polling.psubscribe("inval*")
    threaded.subscribe(invalidate=lambda message: heard.put(message["data"]))
    for subscriber in (listening, polling, threaded):
        # A subscription counts from its confirmation.
        subscriber.get_message(timeout=60)
    thread = threaded.run_in_thread(sleep_time=0.1, daemon=True)

    print(f"reached {client.publish('invalidate', 'cache:42')} subscribers")

    messages = listening.listen()  # type: ignore[no-untyped-call]
    print(f"listen: {next(messages)['data']}")
    if message := polling.get_message(timeout=60):
        print(f"get_message: {message['data']}")
    print(f"run_in_thread: {heard.get()}")
    thread.stop()
    thread.join()


if __name__ == "__main__":
    main()
