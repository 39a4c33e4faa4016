// ioredis and node-redis, given the nodes as sentinels.

const { sentinels, cue, waitUntil, main } = require("./harness");

async function check(client, push) {
  const port = async () => (await client.info("server")).match(/tcp_port:(\d+)/)[1];
  await push("before");
  const first = await port();
  cue(`kill the node on port ${first}`);
  // A command that is under way when the node dies may fail.
  await waitUntil(async () => (await port().catch(() => first)) !== first);
  await push("after");
}

async function ioredis() {
  const Redis = require("ioredis");
  const client = new Redis({ sentinels, name: "mymaster" });
  client.on("error", console.error);
  await check(client, (note) => client.rpush("notes", note));
}

async function nodeRedis() {
  const { createSentinel } = require("redis");
  const client = createSentinel({ sentinelRootNodes: sentinels, name: "mymaster" });
  client.on("error", console.error);
  await client.connect();
  await check(client, (note) => client.rPush("notes", note));
}

main({ ioredis, nodeRedis });
