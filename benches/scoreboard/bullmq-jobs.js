// Prints how many jobs BullMQ adds and completes, per second and in all. Arguments: a port,
// milliseconds, and how many completed jobs to keep.

const { randomBytes } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const { Queue, Worker } = require("bullmq");

const [port, duration, kept] = process.argv.slice(2).map(Number);
const connection = { host: "127.0.0.1", port };
const removeOnComplete = kept === 0 || { count: kept };
const JOBS_UNDER_WAY = 200;

function fail(error) {
  console.error(error);
  process.exit(1);
}

async function measure() {
  const queue = new Queue("bench", { connection }).on("error", fail);
  const add = () =>
    queue.add("job", randomBytes(50).toString("hex"), { removeOnComplete }).catch(fail);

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
  console.log(`${(completed - before) / (process.uptime() - start)} ${completed}`);
  process.exit(0);
}

measure().catch(fail);
