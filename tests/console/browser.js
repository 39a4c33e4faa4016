// What the scenarios share: a browser, a client, and ways to wait.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const Redis = require("ioredis");
const { chromium } = require("playwright-core");

const PATIENCE_MS = 60_000;

// Runs a scenario, and fails it if a page has thrown or has loaded anything from elsewhere.
async function play(scenario) {
  const secure = scenario.isSecure;
  const base = `${secure ? "https" : "http"}://127.0.0.1:${process.env.CONSOLE_PORT}`;
  const login = secure ? { password: "secret", tls: { rejectUnauthorized: false } } : {};
  const redis = new Redis({ host: "127.0.0.1", port: Number(process.env.CLIENT_PORT), maxRetriesPerRequest: null, ...login });
  redis.on("error", () => {});
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim(),
    args: ["--disable-background-networking", "--host-resolver-rules=MAP rebound.test 127.0.0.1"],
  });
  try {
    const context = await browser.newContext({ baseURL: base, ignoreHTTPSErrors: true });
    context.setDefaultTimeout(PATIENCE_MS);
    const [page, faults] = [await context.newPage(), []];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    page.on("request", (request) => request.url().startsWith(base) || faults.push(request.url()));
    const run = (line, ...more) => redis.call(...line.split(" "), ...more);
    await redis.dbsize();
    await scenario({ page, context, redis, run, base, ...helpers(page) });
    assert.deepEqual(faults, []);
  } finally {
    redis.disconnect();
    await browser.close();
  }
}

function helpers(page) {
  const see = async (text, within = "main") => {
    try {
      await page.locator(within).filter({ hasText: text }).first().waitFor();
    } catch (cause) {
      throw new Error(`no ${text} in ${within}:\n${await page.locator("body").innerText()}`, { cause });
    }
  };
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const follow = (name) => page.getByRole("link", { name }).first().click();
  // Presses a button, checks what the question says, agrees, and waits for the result.
  const confirm = async (button, says, result) => {
    await press(button);
    await see(says, "dialog");
    await page.locator("dialog button.primary").click();
    await see(result, "#toast");
  };
  return { see, press, follow, confirm };
}

module.exports = { play };
