// What people do in the console. The first argument names the scenario.

const assert = require("node:assert/strict");
const http = require("node:http");
const { Cluster } = require("ioredis");
const { play } = require("./browser");

const ids = (entries) => entries.map(([id]) => id);

async function deadLetters({ page, run, see, press, follow, confirm }) {
  const start = Date.now() - 12.5 * 60_000;
  for (let n = 0; n < 40; n++) await run(`XADD orders ${start}-${n} order`, `{"n":${n}}`, "note", "a\r\nb", "blob", Buffer.of(0, 255));
  for (const group of ["billing", "audit", "shipping"]) {
    await run(`XGROUP CREATE orders ${group} 0`);
    await run(`MQ.POLICY orders ${group} ACKWAIT 3600000 MAXDELIVER 1 DEADLETTER dead`);
  }
  const fail = async (group, count, reason) => {
    const [[, entries]] = await run(`XREADGROUP GROUP ${group} w COUNT ${count} STREAMS orders >`);
    for (const [n, id] of ids(entries).entries()) await run(`MQ.NACK orders ${group} ${id} FATAL REASON`, reason(n));
  };
  await fail("billing", 3, () => "no VAT id");
  await fail("audit", 2, () => "no VAT id");
  await fail("billing", 27, (n) => `card declined for order ${1000 + n}`);

  await page.goto("/");
  await see("shipping has had no reader for 12 min; 40 waiting");
  await follow("billing has 30 dead letters");
  await see(/card declined for order #\s*27/, "#causes");
  await follow("no VAT id");
  await see("3 letters, oldest first");

  await page.locator("summary").first().click();
  await follow("Edit");
  await page.getByLabel("order").fill('{\n"vat":"DE-42"}');
  await confirm("Replay…", "back to billing of orders with your changes to order,", "Replayed 1 dead letter");
  await see("2 letters, oldest first");
  const list = page.url();
  await page.goto("/group?db=0&key=orders&group=billing&tab=pending");
  await see("DE-42", "#messages");
  await page.goto(list);
  const again = async (count) => (await run(`XREADGROUP GROUP billing w COUNT ${count} STREAMS orders >`))[0][1];
  assert.deepEqual(await again(1), [[`${start}-0`, ["order", '{\n"vat":"DE-42"}', "note", "a\r\nb", "blob", "\0\ufffd"]]]);

  await page.locator(".selectable input").last().check();
  await confirm("Replay selected…", "Replay 1 dead letter in dead?", "Replayed 1 dead letter.");
  await see("1 letter, oldest first");
  await confirm("Replay all of this reason…", "1 back to billing of orders", "Replayed 1 dead letter.");
  await see("There are no dead letters here");
  assert.deepEqual(ids(await again(2)).sort(), [`${start}-1`, `${start}-2`]);

  // Neither another group's letters, nor one that comes after the question, are deleted.
  await page.goto("/letters?db=0&key=dead&source=orders&group=billing");
  await press("Delete all…");
  await see("Delete 27 dead letters", "dialog");
  await fail("billing", 1, () => "late");
  await page.locator("dialog button.primary").click();
  await see("Deleted 27 dead letters", "#toast");
  assert.equal(await run("XLEN dead"), 3);

  // A group without a reader is found behind any number that are further behind.
  for (let n = 0; n < 150; n++) {
    await run(`XADD busy:${n} ${Date.now() - 240_000}-0 a b`);
    await run(`XGROUP CREATE busy:${n} live 0`);
    await run(`XGROUP CREATECONSUMER busy:${n} live w`);
  }
  await run(`XADD small ${Date.now() - 60_000}-0 a b`);
  await run("XGROUP CREATE small forgotten 0");
  await page.goto("/?all=1");
  await see("forgotten has had no reader");
}

async function queue({ page, run, see, press, follow, confirm }) {
  await run("XGROUP CREATE orders billing 0 MKSTREAM");
  await run("XADD orders * json", '{"id":12345678901234567890,"tags":["a"]}', "blob", Buffer.of(0, 1, 255), "long", "x".repeat(100_000));
  await page.goto("/queue?db=0&key=orders");
  await page.locator("summary").click();
  assert.equal(await page.locator("pre.json").innerText(), '{\n  "id": 12345678901234567890,\n  "tags": [\n    "a"\n  ]\n}');
  await see("00 01 ff", "pre.hex");
  await see("Cut after");
  await run("XADD orders * n 2");
  await see(/Length\s*2/, "#tiles");
  assert.equal(await page.locator("details[open]").count(), 1);

  await page.locator("#tab-send").click();
  await page.getByLabel("Field").first().fill("customer");
  await page.getByLabel("Value").first().pressSequentially("ad");
  const scrolled = await page.evaluate("scrollY");
  await run("XADD orders * n 3");
  await see(/Length\s*3/, "#tiles");
  await page.keyboard.type("a");
  assert.equal(await page.evaluate("scrollY"), scrolled);
  await press("Send");
  await see("Sent the message", "#toast");
  assert.deepEqual((await run("XREVRANGE orders + - COUNT 1"))[0][1], ["customer", "ada"]);
  await page.locator("svg polyline.in").waitFor({ state: "attached" });

  await run("MQ.RULE ord* RETRYDELAY 5 ACKWAIT 1000");
  await page.goto("/group?db=0&key=orders&group=billing&tab=policy");
  await page.getByRole("textbox", { name: /^ACKWAIT/ }).fill("soon");
  await press("Change…");
  await see("ACKWAIT is not a duration", "dialog");
  await page.keyboard.press("Escape");
  await page.getByRole("textbox", { name: /^ACKWAIT/ }).fill(" 1H ");
  await page.locator("#tab-held").click();
  await see("Nothing is held");
  await page.goBack();
  await page.getByRole("textbox", { name: /^ORDERBY/ }).fill("customer");
  await confirm("Change…", "ACKWAIT: 1s → 1H", "The settings are changed");
  await page.goto("/rules?pattern=ord*");
  await confirm("Delete…", "the 1 queue that it matches now", "Deleted the rule");
  assert.deepEqual(await run("MQ.POLICY orders billing"), ["ackwait", 3_600_000, "orderby", "customer"]);

  await run("XADD orders * customer ada item second");
  await run("XREADGROUP GROUP billing worker-1 STREAMS orders >");
  await page.goto("/group?db=0&key=orders&group=billing");
  await see(/worker-1\s*live\s*4/, "#views");
  await follow(/^Held/);
  await see("second", "#messages");
  await follow(/^Pending/);
  await see("with worker-1", "#messages");
  await confirm("Pause…", "Its 1 consumer will get no messages", "Paused billing");
  await see("billing is paused");
  await press("Resume");
  await confirm("Purge…", "The 5 messages of orders", "Purged 5 messages");

  await page.goto("/queue?db=0&key=orders&tab=settings");
  await page.getByRole("textbox", { name: /^MAXLEN/ }).fill("1,000");
  await confirm("Change…", "the stream's 5 messages", "The settings are changed");
  assert.deepEqual(await run("MQ.RETENTION orders"), ["maxlen", 1000]);

  await run("RPUSH jobs", ...Array.from({ length: 30 }, (_, n) => `job-${n}`));
  await page.goto("/queue?db=0&key=jobs");
  await follow("From the right");
  await see(/^-1\s*job-29/, "summary");
  await follow("Next");
  await see(/^-30\s*job-0/, "summary");
  await page.locator("summary").last().click();
  await run("RPOPLPUSH jobs jobs");
  await page.getByRole("link", { name: "Open alone" }).click();
  await see(/^\s*job-0$/, "pre");
  await page.goBack();
  await press("Purge…");
  await see("is deleted: 30 messages", "dialog");
  await page.keyboard.press("Enter");
  assert.equal(await run("LLEN jobs"), 30, "the default answer is no");
  await confirm("Purge…", "Purge jobs?", "Purged jobs");
  await see("There is no such queue now");
}

async function manyQueues({ page, redis, run, see }) {
  await page.goto("/queues");
  await see("There are no queues");
  const commands = Array.from({ length: 2500 }, (_, n) => ["xadd", `rq:results:${n}`, "*", "a", "b"]);
  await redis.multi([...commands, ["rpush", "celery", "a", "b"], ["select", "3"], ["zadd", "delayed", 1, "a"]]).exec();
  await see("1–50 of 2,502");
  assert.deepEqual((await page.locator("tbody th").allInnerTexts()).slice(0, 2), ["celery", "delayed db 3"]);

  await page.keyboard.press("/");
  await page.keyboard.type("Results:24");
  await see("1–50 of 111");
  await page.locator("#page-Next").press("Enter");
  await see("51–100 of 111");
  await page.keyboard.press("Enter");
  await see("101–111 of 111");
  await page.reload();
  await see("101–111 of 111");
  assert.equal(await page.getByLabel("Search").inputValue(), "Results:24");

  await run("RPUSH brand-new a");
  await page.goto("/queues?q=brand-new&db=3");
  assert.equal(await page.locator("tbody th").innerText(), "brand-new db 3");
  await page.goto("/queues?q=rq:*:9?&sort=name");
  await see("1–10 of 10");
}

async function hostileNames({ page, run, see }) {
  const markup = "<img src=x onerror=alert(1)>\"'></textarea><script>alert(2)</script>&amp;+#%41/..";
  const name = Buffer.concat([Buffer.from(`${markup}\x1b\u202e${"w".repeat(90)}`), Buffer.of(255)]);
  await run("XGROUP CREATE", name, name, "0", "MKSTREAM");
  await run("MQ.POLICY", name, name, "ACKWAIT", 3_600_000, "MAXDELIVER", 1, "DEADLETTER", markup, "ORDERBY", markup);
  for (const id of [1, 2, 3]) await run("XADD", name, id, markup, markup, "json", JSON.stringify({ [markup]: markup }));
  await run("XREADGROUP GROUP", name, name, "STREAMS", name, ">");
  await run("MQ.NACK", name, name, "1-0", "FATAL", "REASON", markup);
  await run("XREADGROUP GROUP", name, name, "STREAMS", name, ">");
  await run("MQ.SCHEDULE", name, "IN", 3_600_000, markup, markup);
  await run("MQ.RULE", name, "QUOTA", 5);
  await run("ZADD scores 1", markup);
  await run("CLIENT SETNAME", markup.replaceAll(" ", ""));

  // Follows every link from the overview on.
  await page.setViewportSize({ width: 360, height: 700 });
  const paths = new Set(["/"]);
  for (const path of paths) {
    assert.equal((await page.goto(path)).status(), 200, path);
    await page.locator("details").evaluateAll((all) => all.forEach((it) => (it.open = true)));
    assert.equal(await page.locator("main img, main script, main .notice").count(), 0, path);
    assert.ok(!(await page.locator("body").innerText()).includes("\x1b"), path);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360, path);
    const links = await page.locator("a[href^='/']").evaluateAll((all) => all.map((it) => it.getAttribute("href")));
    links.forEach((link) => paths.add(link));
  }
  const reached = new Set([...paths].map((path) => path.split("?")[0]));
  assert.deepEqual([...reached].sort().join(" "), "/ /cluster /dead-letters /group /letter /letters /message /queue /queues /rules /sign-in");
  await page.goto([...paths].find((path) => path.startsWith("/letter?")));
  await see(markup, ".failure");
  assert.equal(await page.locator("textarea").first().inputValue(), markup);
}

async function rights({ page, context, redis, run, see, press, confirm }) {
  await run("ACL SETUSER ada on >lovelace +llen ~shop:*");
  await run("RPUSH shop:orders a-secret-order");
  await run("RPUSH payroll a b c");
  const signIn = async (password) => {
    await page.getByLabel("User").fill("ada");
    await page.getByLabel("Password").fill(password);
    await press("Sign in");
  };
  assert.equal((await page.goto("/queue?db=0&key=shop:orders")).status(), 401);
  await signIn("wrong");
  await see("The user or the password is wrong");
  await signIn("lovelace");
  await see("no permissions to run the 'lrange' command");
  const [{ secure, httpOnly }] = await context.cookies();
  assert.ok(secure && httpOnly);

  const get = (path) => context.request.get(path);
  const purge = (key) => context.request.post(`/purge?db=0&key=${key}`, { form: { confirmed: "yes" } });
  for (const path of ["/", "/queues", "/queues?q=pay", "/cluster", "/cluster?tab=slow"]) {
    assert.doesNotMatch(await (await get(path)).text(), /payroll|a-secret-order|127\.0\.0\.1/, path);
  }
  const refused = [get("/queue?db=0&key=payroll"), get("/queue?db=0&key=missing"), get("/rules"), purge("payroll"), purge("shop:orders")];
  refused.push(context.request.post("/transfer-leader?node=x", { form: { confirmed: "yes" } }));
  for (const response of await Promise.all(refused)) assert.equal(response.status(), 403, response.url());
  assert.equal(await page.getByRole("button", { name: "Purge…" }).count(), 0);
  assert.ok((await run("ACL LOG")).flat().includes("ltrim"));

  await run("ACL SETUSER ada +@list");
  await see("a-secret-order");
  await confirm("Purge…", "deleted: 1 message", "Purged");
  await redis.multi().select(3).rpush("shop:other", "a").select(0).exec();
  assert.doesNotMatch(await (await get("/queues")).text(), /shop:other/);
  assert.equal((await get("/queue?db=3&key=shop:other")).status(), 403);
  await run("ACL SETUSER ada +select|3");
  assert.equal((await get("/queue?db=3&key=shop:other")).status(), 200);
  await run("ACL SETUSER ada resetpass >another");
  assert.equal((await get("/queues")).status(), 401);
  await see("Your session has ended");
  await signIn("another");
  await press("Sign out");
  await see("Sign in", "h1");
  assert.equal(await run("LLEN payroll"), 3);
}
rights.isSecure = true;

async function cluster({ page, run, see }) {
  const [own, ...others] = process.env.NODE_PIDS.split(",").map(Number);
  await run("CLIENT SETNAME checkout");
  await run("RPUSH jobs first-job");
  await page.goto("/cluster");
  await see("checkout", "#views");
  const button = page.getByRole("button", { name: "Make leader…" }).first();
  const row = page.locator(`#${await button.evaluate((it) => it.closest("tr").id)}`);
  const address = await row.locator("th").innerText();
  await row.getByRole("button").click();
  await page.locator("dialog button.primary").click();
  await see(`${address} is the leader`, "#toast");
  await see(new RegExp(`${address}\\s*leader`), "#nodes");
  await run("LLEN slow-to-count");
  await page.locator("#tab-slow").click();
  await see("LLEN slow-to-count", "#views");

  others.forEach((pid) => process.kill(pid, "SIGKILL"));
  await see("This node cannot reach a majority");
  await see("does not answer");
  await page.goto("/queue?db=0&key=jobs");
  await see("first-job");
  await page.getByRole("button", { name: "Purge…" }).click();
  await page.locator("dialog button.primary").click();
  await see("The cluster did not answer", "dialog");
  process.kill(own, "SIGKILL");
  await see("This node does not answer", "#offline");
  await see("first-job");
}

// The console's own shard has the key b, and the other has a and d.
async function shards({ page, see, press, follow, confirm }) {
  const client = new Cluster([{ host: "127.0.0.1", port: Number(process.env.CLIENT_PORT) }], { redisOptions: { connectionName: "checkout" } });
  await client.rpush("b", "near");
  await client.rpush("d", "far", "farther");
  await client.xgroup("CREATE", "a", "billing", 0, "MKSTREAM");
  const id = await client.xadd("a", "*", "order", "book");
  await client.xreadgroup("GROUP", "billing", "w", "STREAMS", "a", ">");
  const script = `redis.call('MQ.POLICY', 'a', 'billing', 'ACKWAIT', 3600000, 'MAXDELIVER', 1, 'DEADLETTER', '{a}:dead')
    redis.call('MQ.NACK', 'a', 'billing', ARGV[1], 'FATAL', 'REASON', 'no VAT id')`;
  await client.eval(script, 1, "a", id);

  await page.goto("/");
  await see(/Queues\s*4\s*Backlog\s*3.*Nodes up\s*3 of 3/s, "#tiles");
  await follow("billing has 1 dead letter");
  await confirm("Replay all…", "1 back to billing of a", "Replayed 1 dead letter.");
  assert.equal(await client.xlen("{a}:dead"), 0);
  await page.goto("/queues?type=list");
  await see(/d\s*list\s*2.*b\s*list\s*1/is, "#queues");
  await page.getByRole("link", { name: "d", exact: true }).click();
  await see("farther");
  await confirm("Purge…", "Purge", "Purged");
  assert.equal(await client.llen("d"), 0);

  await page.goto("/cluster");
  await see(/shard-1\s*8,192 slots.*shard-2\s*8,192 slots/s, "#nodes");
  await see(/checkout.*checkout/s, "#views");
  await confirm("Make leader…", "the leader?", "is the leader");
  client.disconnect();

  process.env.NODE_PIDS.split(",").slice(1).forEach((pid) => process.kill(Number(pid), "SIGKILL"));
  await page.goto("/");
  await see("shard-2 does not answer, so its queues are not shown");
  await see(/Nodes up\s*1 of 3/, "#tiles");
  await page.goto("/queues");
  await see("leaves out the shards that do not answer: shard-2");
  assert.equal((await page.goto("/queue?db=0&key=a")).status(), 503);
  await page.goto("/queue?db=0&key=b");
  await press("Purge…");
  await see("Purge", "dialog");
}

async function otherSite({ context, run, base }) {
  await run("RPUSH jobs a");
  const html = `<iframe src="${base}/queues"></iframe>
    <form method="post" action="${base}/purge?db=0&key=jobs"><input name="confirmed" value="yes"><button>Win</button></form>`;
  const site = http.createServer((_, response) => response.setHeader("content-type", "text/html").end(html));
  await new Promise((listening) => site.listen(0, "127.0.0.1", listening));
  try {
    const page = await context.newPage();
    await page.goto(`http://127.0.0.1:${site.address().port}/`);
    assert.doesNotMatch(await page.frames()[1].content(), /jobs/);
    await page.getByRole("button").click();
    await page.getByText("Another site has sent this").waitFor();
    assert.equal((await page.goto(base.replace("127.0.0.1", "rebound.test"))).status(), 403);
    assert.equal(await run("LLEN jobs"), 1);
  } finally {
    site.close();
  }
}

const scenarios = { deadLetters, queue, manyQueues, hostileNames, rights, cluster, shards, otherSite };
play(scenarios[process.argv[2]]).catch((error) => {
  console.error(error);
  process.exit(1);
});
