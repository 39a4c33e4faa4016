"""FastStream, over a channel, a list and a stream. It has no delays and no priorities."""

import asyncio
from typing import NoReturn

from faststream import AckPolicy, FastStream
from faststream.redis import RedisBroker, RedisSentinelBroker, StreamSub

from harness import SENTINELS, URL, cue

broker: RedisBroker
if SENTINELS:
    broker = RedisSentinelBroker(sentinels=SENTINELS, sentinel_master_name="mymaster")
else:
    broker = RedisBroker(URL)


@broker.subscriber(channel="square")
@broker.subscriber(list="square-list")
@broker.subscriber(stream=StreamSub("square-stream", group="workers", consumer="ada"))
async def square(number: int) -> int:
    return number * number


@broker.subscriber(
    stream=StreamSub("flaky", group="workers", consumer="ada"), ack_policy=AckPolicy.MANUAL
)
async def drop(job: str) -> NoReturn:
    raise RuntimeError(f"{job} stays pending")


@broker.subscriber(stream=StreamSub("flaky", group="workers", consumer="bob", min_idle_time=100))
@broker.publisher(list="recovered")
async def recover(job: str) -> str:
    return job


def work() -> None:
    app = FastStream(broker)

    @app.after_startup
    async def announce() -> None:
        await broker.publish("ready", list="ready")

    asyncio.run(app.run())


async def produce() -> None:
    redis = await broker.connect()
    cue("start the workers")
    while not await redis.exists("ready"):
        await asyncio.sleep(0.02)

    replies = [
        await broker.request(2, channel="square", timeout=60),
        await broker.request(3, list="square-list", timeout=60),
        await broker.request(4, stream="square-stream", timeout=60),
    ]
    assert [await reply.decode() for reply in replies] == [4, 9, 16]

    await broker.publish("resize cat.png", stream="flaky")
    while not (recovered := await redis.lpop("recovered")):
        await asyncio.sleep(0.02)
    assert b"resize cat.png" in recovered
    await broker.stop()
    cue("passed")


def check() -> None:
    asyncio.run(produce())
