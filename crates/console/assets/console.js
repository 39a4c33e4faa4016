// Keeps a page live, and submits its forms in place. The server renders everything: this only fetches
// the page's own address again, and changes what differs.

const MIN_INTERVAL_MS = 2000;
const MAX_INTERVAL_MS = 10_000;
// A page that is slow to make is fetched less often.
const REST_FACTOR = 20;
const PAGE_TIMEOUT_MS = 15_000;
const TYPING_PAUSE_MS = 200;
const TOAST_MS = 6000;

const byId = (id) => document.getElementById(id);
const choices = (selectAll) => [...selectAll.form.elements].filter((box) => box.name === "id");
const dialog = byId("dialog");
// The forms that hold something that has been typed and not sent, by their actions. One that leaves
// the page with its tab comes back with it.
const drafts = new Map();
const isDraft = (form) => drafts.get(form.getAttribute("action")) === form;
const keep = (form) => drafts.set(form.getAttribute("action"), form);
let timer, typingTimer, toastTimer, loading;
// The form that the question in the dialog is about.
let askedFrom;

async function fetchPage(url, options) {
  const response = await fetch(url, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("main")) throw new Error(`the answer had status ${response.status}`);
  return page;
}

// `force` also replaces a list that someone is reading.
async function refresh({ force = false } = {}) {
  clearTimeout(timer);
  loading?.abort();
  const own = (loading = new AbortController());
  const started = performance.now();
  document.body.classList.toggle("loading", force);
  try {
    if (force || !document.hidden) {
      const signal = AbortSignal.any([own.signal, AbortSignal.timeout(PAGE_TIMEOUT_MS)]);
      show(await fetchPage(location.href, { signal }), force);
      byId("offline").hidden = true;
    }
  } catch {
    if (own.signal.aborted) return;
    byId("offline").hidden = false;
  }
  document.body.classList.remove("loading");
  const rest = (performance.now() - started) * REST_FACTOR;
  const interval = Math.min(Math.max(rest, MIN_INTERVAL_MS), MAX_INTERVAL_MS);
  if (!byId("sign-in")) timer = setTimeout(refresh, byId("offline").hidden ? interval : MIN_INTERVAL_MS);
}

function show(page, force) {
  const isEdited = [...document.forms].some(isDraft);
  // What has been typed outlasts a passing error, such as a node's restart.
  const problem = page.querySelector("#outcome, #sign-in");
  if (problem && isEdited && !force) return say(problem.querySelector("h1, h2").textContent);
  document.title = page.title;
  const focused = document.activeElement;
  for (const id of ["header", "main"]) morph(byId(id), page.getElementById(id), force);
  for (const form of [...document.forms]) {
    const draft = drafts.get(form.getAttribute("action"));
    if (draft && draft !== form) form.replaceWith(draft);
  }
  for (const box of document.querySelectorAll("[data-select-all]")) {
    box.checked = choices(box).length > 0 && choices(box).every((it) => it.checked);
  }
  if (focused === document.activeElement) return;
  // Moving an element takes its focus. If it has gone, the keyboard goes on from the list that had it.
  const list = [byId("letters"), byId("views"), byId("queues")].find(Boolean)?.querySelector("summary, a");
  (focused.isConnected ? focused : (list ?? byId("main"))).focus({ preventScroll: true });
}

// Whether someone is reading or typing in an element, so that it must stay as it is.
function isInUse(element, force) {
  if (element instanceof HTMLFormElement && isDraft(element)) return true;
  if (force || !element.hasAttribute("data-hold")) return false;
  const selection = getSelection();
  const hasSelection = !selection.isCollapsed && element.contains(selection.anchorNode);
  return hasSelection || element.querySelector("details[open]") !== null;
}

// Makes `node` like `wanted`. Elements that are kept keep their focus, their scrolling and their ticks.
function morph(node, wanted, force) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  if (isInUse(node, force)) return;
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  // A form's `id` property would be its field of that name.
  const key = (it) => `${it.nodeName} ${it.getAttribute?.("id") ?? ""}`;
  const spare = Map.groupBy(node.childNodes, key);
  const pairs = [...wanted.childNodes].map((child) => [spare.get(key(child))?.shift(), child]);
  [...spare.values()].flat().forEach((child) => child.remove());
  pairs.forEach(([kept, child], index) => {
    if (node.childNodes[index] !== kept || !kept) node.insertBefore(kept ?? child, node.childNodes[index] ?? null);
    if (kept) morph(kept, child, force);
  });
}

function say(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_MS);
}

function ask(...content) {
  dialog.replaceChildren(...content);
  if (!dialog.open) dialog.showModal();
  dialog.querySelector("[data-dismiss]").focus();
}

function report(title, advice) {
  const make = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const [box, heading, close] = [make("div", ""), make("h1", title), make("button", "Close")];
  [box.className, heading.id, close.dataset.dismiss] = ["card narrow", "question", ""];
  box.append(heading, make("p", advice), close);
  ask(box);
}

async function post(form, submitter) {
  if (form.ariaBusy) return;
  const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const body = new URLSearchParams();
  // As a browser's own submission does, this sends each line break as CRLF.
  for (const [name, value] of new FormData(form)) body.append(name, value.replace(/\r?\n/g, "\r\n"));
  if (!dialog.contains(form)) askedFrom = form;
  form.ariaBusy = "true";
  try {
    const page = await fetchPage(url, { method: "POST", body });
    conclude(page.getElementById("outcome"));
  } catch {
    report("The node did not answer", "The action may or may not have happened. Look before you try again.");
  }
  form.ariaBusy = null;
}

function conclude(outcome) {
  if (!outcome) return report("You are signed out", "Nothing was changed. Sign in from another tab, and then try again here.");
  const [title, advice] = ["h1, h2", "p"].map((tags) => outcome.querySelector(tags)?.textContent);
  if (outcome.dataset.outcome === "question") return ask(outcome);
  if (outcome.dataset.outcome === "problem") return report(title, advice);
  dialog.close();
  say(title);
  drafts.delete(askedFrom.getAttribute("action"));
  askedFrom.reset();
  if ("leaves" in outcome.dataset) history.pushState(null, "", outcome.querySelector("a").href);
  refresh({ force: true });
}

function filter(form) {
  const url = new URL(form.getAttribute("action"), location.href);
  url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  history.replaceState(null, "", url);
  refresh({ force: true });
}

async function follow() {
  await refresh({ force: true });
  document.querySelector("form[role=search]")?.reset();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if ("plain" in form.dataset) return;
  event.preventDefault();
  if (form.role === "search") filter(form);
  else post(form, event.submitter);
});

document.addEventListener("input", ({ target }) => {
  const form = target.form;
  if ("selectAll" in target.dataset) {
    choices(target).forEach((box) => (box.checked = target.checked));
  } else if (form?.role === "search") {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => filter(form), TYPING_PAUSE_MS);
  } else if (form?.contains(target)) {
    keep(form);
  }
});

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-dismiss], [data-in-place], [data-add-row]");
  if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if ("dismiss" in control.dataset) {
    if (dialog.open) dialog.close();
    else history.back();
  } else if ("inPlace" in control.dataset) {
    const card = control.closest(".card");
    history.pushState(null, "", control.href);
    follow().then(() => card.getBoundingClientRect().top < 0 && card.scrollIntoView());
  } else {
    const row = control.form.querySelector(".row").cloneNode(true);
    row.querySelectorAll("input, textarea").forEach((field) => (field.value = ""));
    keep(control.form);
    control.parentElement.before(row);
    row.querySelector("input").focus();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select") || !byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});

if ("live" in document.body.dataset) {
  addEventListener("popstate", follow);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  timer = setTimeout(refresh, MIN_INTERVAL_MS);
}
