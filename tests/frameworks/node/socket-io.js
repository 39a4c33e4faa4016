// Two Socket.IO servers, joined by the Redis adapter. Only the second one has a client.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { createAdapter } = require("@socket.io/redis-adapter");
const Redis = require("ioredis");
const { Server } = require("socket.io");
const { io: connect } = require("socket.io-client");
const { url, sentinels, cue, waitUntil, main } = require("./harness");

async function serve() {
  const publisher = new Redis(sentinels ? { sentinels, name: "mymaster" } : url);
  const subscriber = publisher.duplicate();
  const http = createServer().listen(0, "127.0.0.1");
  await once(http, "listening");
  const adapter = createAdapter(publisher, subscriber, { requestsTimeout: 60_000 });
  const io = new Server(http, { adapter });
  // This is answered after the adapter's subscriptions are.
  await subscriber.ping();
  return { io, port: http.address().port };
}

async function work() {
  const { io, port } = await serve();
  io.on("connection", (socket) => socket.join("workers"));
  io.on("greet", (name, reply) => reply(`hello, ${name}`));

  const client = connect(`http://127.0.0.1:${port}`, { transports: ["websocket"] });
  client.on("square", (number, reply) => reply(number ** 2));
}

async function check() {
  const { io } = await serve();
  cue("start the workers");
  await waitUntil(async () => (await io.in("workers").fetchSockets()).length === 1);

  assert.deepEqual(await io.to("workers").timeout(60_000).emitWithAck("square", 7), [49]);
  assert.deepEqual(await io.serverSideEmitWithAck("greet", "Ada"), ["hello, Ada"]);
}

main({ work, check });
