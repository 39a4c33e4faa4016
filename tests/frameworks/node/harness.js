// What the Rust side of the tests tells a program, and what a program tells it.

const { existsSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");

// Only one of these two is set.
const url = process.env.REDIS_URL;
const sentinels = process.env.SENTINELS?.split(",").map((address) => {
  const [host, port] = address.split(":");
  return { host, port: Number(port) };
});

const cue = console.log;

/** Has no deadline, since the Rust side has one. */
async function waitUntil(condition) {
  while (!(await condition())) await sleep(20);
}

/** Yields numbers to make jobs of, from before the leader is killed until after. */
function* batchesAcrossAFailover() {
  let next = 0;
  const batch = () => Array.from({ length: 20 }, () => next++);
  yield batch();
  cue("kill the leader");
  while (!existsSync("killed")) yield batch();
  yield batch();
}

/** Runs the function that the command line names. All but `work` are checks, which end. */
async function main(functions) {
  const name = process.argv[2];
  await functions[name]();
  if (name !== "work") process.stdout.write("passed\n", () => process.exit());
}

module.exports = { url, sentinels, cue, waitUntil, batchesAcrossAFailover, main };
