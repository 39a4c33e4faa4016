// ioredis, node-redis and BullMQ in cluster mode. Each works until the file `stop` exists.

const assert = require("node:assert/strict");
const { existsSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");

const seed = { host: "127.0.0.1", port: Number(process.env.PORTS.split(",")[0]) };

/** Returns how many rounds there were. */
async function repeat(round) {
  let count = 0;
  for (; !existsSync("stop"); count++) {
    await round(count);
    console.log("working");
  }
  return count;
}

function checkLists(prefix, push, pop) {
  const queues = Array.from({ length: 20 }, (_, number) => `${prefix}-${number}`);
  return repeat((round) =>
    Promise.all(
      queues.map(async (queue) => {
        assert.equal(await push(queue, `${round}`), 1);
        assert.equal(await pop(queue), `${round}`);
      }),
    ),
  );
}

async function ioredis() {
  const client = new (require("ioredis").Cluster)([seed]);
  await checkLists("ioredis", client.rpush.bind(client), client.lpop.bind(client));
}

async function nodeRedis() {
  const client = await require("redis").createCluster({ rootNodes: [{ socket: seed }] }).connect();
  await checkLists("node-redis", client.rPush.bind(client), client.lPop.bind(client));
}

async function bullmq() {
  const { Queue, Worker } = require("bullmq");
  const connect = () => new (require("ioredis").Cluster)([seed], { redisOptions: { maxRetriesPerRequest: null } });
  const done = [];
  const queue = new Queue("{jobs}", { connection: connect() });
  const worker = new Worker("{jobs}", async (job) => done.push(job.data.round), { connection: connect() });
  worker.on("error", assert.fail);
  const rounds = await repeat(async (round) => {
    await queue.add("note", { round }, { delay: (round % 2) * 50 });
    await sleep(10);
  });
  while (done.length < rounds) await sleep(10);
  assert.deepEqual(done.sort((a, b) => a - b), [...Array(rounds).keys()]);
}

({ ioredis, nodeRedis, bullmq })[process.argv[2]]().then(() => {
  console.log("passed");
  process.exit();
});
