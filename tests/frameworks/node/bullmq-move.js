// A BullMQ application that is moved from one server to another. Both programs end on SIGTERM.

const { appendFileSync, existsSync, readFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { Queue, Worker } = require("bullmq");
const { url, main } = require("./harness");

const connection = { url };

function work() {
  const run = async (job) => {
    if (job.data.failsOnce && job.attemptsMade === 0) throw new Error("not yet");
    appendFileSync("done", `${job.data.number}\n`);
  };
  const worker = new Worker("jobs", run, { connection, concurrency: 4 });
  process.on("SIGTERM", () => worker.close().then(() => process.exit()));
}

/** Queues plain, delayed, prioritized and retried jobs in turn. */
async function produce() {
  let isStopped = false;
  process.on("SIGTERM", () => (isStopped = true));
  const queue = new Queue("jobs", { connection });
  const kinds = [
    { removeOnComplete: true },
    { delay: 1000 },
    { priority: 3 },
    { attempts: 2, backoff: 300 },
  ];
  let number = existsSync("queued") ? readFileSync("queued", "utf8").split("\n").length - 1 : 0;
  for (; !isStopped; number++) {
    const options = kinds[number % kinds.length];
    await queue.add("note", { number, failsOnce: "attempts" in options }, options);
    appendFileSync("queued", `${number}\n`);
    await sleep(10);
  }
}

main({ work, produce });
