// BullMQ.

const assert = require("node:assert/strict");
const { FlowProducer, Queue, QueueEvents, Worker } = require("bullmq");
const { url, sentinels, cue, batchesAcrossAFailover, main } = require("./harness");

const connection = sentinels ? { sentinels, name: "mymaster" } : { url };

function work() {
  let turn = 0;
  const jobs = {
    square: (job) => job.data.number ** 2,
    total: async (job) => Object.values(await job.getChildrenValues()).reduce((a, b) => a + b),
    turn: () => ++turn,
    clock: () => Date.now(),
    flaky(job) {
      if (job.attemptsMade < 2) throw new Error("not yet");
      return `done after ${job.attemptsMade} retries`;
    },
  };
  new Worker("jobs", async (job) => jobs[job.name](job), { connection });
}

/** A queue, and a function that waits for the result of one of its jobs. */
async function open() {
  const queue = new Queue("jobs", { connection });
  // Reading from the start misses no event, however late the first read is.
  const events = new QueueEvents("jobs", { connection, lastEventId: "0" });
  await events.waitUntilReady();
  return { queue, resultOf: async (job) => (await job).waitUntilFinished(events) };
}

async function check() {
  const { queue, resultOf } = await open();
  const low = await queue.add("turn", {}, { priority: 9 });
  const high = await queue.add("turn", {}, { priority: 1 });
  cue("start the workers");
  assert.deepEqual([await resultOf(high), await resultOf(low)], [1, 2]);

  assert.equal(await resultOf(queue.add("square", { number: 7 })), 49);

  const retries = { attempts: 3, backoff: { type: "fixed", delay: 50 } };
  assert.equal(await resultOf(queue.add("flaky", {}, retries)), "done after 2 retries");
  await assert.rejects(resultOf(queue.add("flaky", {})), /not yet/);

  const due = Date.now() + 1000;
  assert.ok((await resultOf(queue.add("clock", {}, { delay: 1000 }))) >= due);

  const children = [2, 3].map((number) => ({ name: "square", queueName: "jobs", data: { number } }));
  const flows = new FlowProducer({ connection });
  const flow = await flows.add({ name: "total", queueName: "jobs", children });
  assert.equal(await resultOf(flow.job), 13);
}

async function checkFailover() {
  const { queue, resultOf } = await open();
  queue.setMaxListeners(0);
  cue("start the workers");
  let count = 0;
  for (const batch of batchesAcrossAFailover()) {
    const jobs = await queue.addBulk(batch.map((number) => ({ name: "square", data: { number } })));
    const squares = batch.map((number) => number ** 2);
    assert.deepEqual(await Promise.all(jobs.map(resultOf)), squares);
    count += batch.length;
  }
  const counts = await queue.getJobCounts("completed", "failed", "active");
  assert.deepEqual(counts, { completed: count, failed: 0, active: 0 });
}

main({ work, check, checkFailover });
