// Prints how many jobs a second BullMQ adds and completes. Arguments: a port, and milliseconds.

const { randomBytes } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const { Queue, Worker } = require("bullmq");

const [port, duration] = process.argv.slice(2).map(Number);
const connection = { host: "127.0.0.1", port };
const JOBS_UNDER_WAY = 200;

function fail(error) {
  console.error(error);
  process.exit(1);
}

async function measure() {
  const queue = new Queue("bench", { connection }).on("error", fail);
  const add = () =>
    queue.add("job", randomBytes(50).toString("hex"), { removeOnComplete: true }).catch(fail);

  let completed = 0;
  const worker = new Worker("bench", async () => {}, { connection, concurrency: 50 });
  worker.on("error", fail).on("completed", () => {
    completed += 1;
    add();
  });
  await Promise.all(Array.from({ length: JOBS_UNDER_WAY }, add));

  await sleep(duration / 5);
  const [before, start] = [completed, process.uptime()];
  await sleep(duration);
  console.log(String((completed - before) / (process.uptime() - start)));
  process.exit(0);
}

measure().catch(fail);
