// Takes one step on a large BullMQ queue, and prints its seconds. Arguments: a port, and the step.

const assert = require("node:assert");
const { Queue, Worker } = require("bullmq");

const connection = { host: "127.0.0.1", port: Number(process.argv[2]) };

function fail(error) {
  console.error(error);
  process.exit(1);
}

async function add(queue, count) {
  for (let added = 0; added < count; added += 1000) {
    await queue.addBulk(Array.from({ length: 1000 }, () => ({ name: "job", data: { added } })));
  }
}

function complete(count) {
  const worker = new Worker("backlog", async () => {}, { connection, concurrency: 100 });
  worker.on("error", fail).on("failed", (_, error) => fail(error));
  let left = count;
  return new Promise((resolve) => worker.on("completed", () => --left === 0 && resolve()));
}

const steps = {
  add: (queue) => add(queue, 100000),
  async drain(queue) {
    await queue.drain();
    assert.equal(await queue.getWaitingCount(), 0);
  },
  async complete(queue) {
    await add(queue, 50000);
    await complete(50000);
  },
  async trim(queue) {
    await queue.add("job", {}, { removeOnComplete: { count: 10 } });
    await complete(1);
    assert.equal(await queue.getCompletedCount(), 10);
  },
};

async function measure() {
  const queue = new Queue("backlog", { connection }).on("error", fail);
  await queue.waitUntilReady();
  const start = process.uptime();
  await steps[process.argv[3]](queue);
  console.log(String(process.uptime() - start));
  process.exit(0);
}

measure().catch(fail);
