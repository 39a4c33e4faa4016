"""Django Channels, with both layers of channels-redis. It has no retries, delays or priorities."""

import asyncio
from typing import Any

import django
from channels.consumer import AsyncConsumer
from channels.layers import get_channel_layer
from channels.routing import ChannelNameRouter
from django.conf import settings
from django.core.management import call_command

from harness import SENTINELS, URL, cue

host: dict[str, Any]
if SENTINELS:
    host = {"sentinels": SENTINELS, "master_name": "mymaster"}
else:
    host = {"address": URL}
# The layer blocks for 5 seconds at a time, which is just when redis-py gives up by default.
host["socket_timeout"] = None

settings.configure(
    INSTALLED_APPS=["channels"],
    ASGI_APPLICATION="channels_jobs.application",
    CHANNEL_LAYERS={
        "default": {
            "BACKEND": "channels_redis.core.RedisChannelLayer",
            "CONFIG": {"hosts": [host]},
        },
        "pubsub": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [host]},
        },
    },
)
django.setup()


class Squarer(AsyncConsumer):
    async def square(self, message: dict[str, Any]) -> None:
        reply = {"type": "squared", "result": message["number"] ** 2}
        await get_channel_layer(message["layer"]).group_send("listeners", reply)


application = ChannelNameRouter({"jobs": Squarer.as_asgi()})


def work() -> None:
    call_command("runworker", "jobs")


async def produce() -> None:
    cue("start the workers")
    for name in ("default", "pubsub"):
        layer = get_channel_layer(name)
        listeners = [await layer.new_channel() for _ in range(2)]
        for listener in listeners:
            await layer.group_add("listeners", listener)

        await get_channel_layer().send("jobs", {"type": "square", "number": 7, "layer": name})
        for listener in listeners:
            assert await layer.receive(listener) == {"type": "squared", "result": 49}
    cue("passed")


def check() -> None:
    asyncio.run(produce())
