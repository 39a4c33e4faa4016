"""redis-py, given the nodes as sentinels."""

from contextlib import suppress

from redis import ConnectionError, Sentinel, TimeoutError

from harness import SENTINELS, cue, wait_until

client = Sentinel(SENTINELS).master_for("mymaster")


def has_left(port: int) -> bool:
    # A command fails if no node has a leader before redis-py runs out of retries.
    with suppress(ConnectionError, TimeoutError):
        return bool(client.info("server")["tcp_port"] != port)
    return False


def check() -> None:
    client.rpush("notes", "before")
    port = client.info("server")["tcp_port"]
    cue(f"kill the node on port {port}")
    wait_until(lambda: has_left(port))
    client.rpush("notes", "after")
    cue("passed")
