"use strict";
// Keeps the page fresh, and sends its buttons' answers.
const REFRESH_MS = 2000, CHART_MS = 5000, PATIENCE_MS = 5000, ANSWER_MS = 60000;
const AWAY_SECONDS = 600; // a shorter break, such as a reload, is part of the same look
const UNDOING = { ack: "undo", fine: "undo", mute: "unmute" };
const byId = (id) => document.getElementById(id);
const stored = (name) => `streamblr ${location.pathname} ${name}`;
const view = { open_page: 0, ended_page: 0, keys_page: 0 };
let latestAsk, heardAt = Date.now(), serviceTime, undoing;

function signIn() {
  const ticket = document.querySelector('meta[name="ticket"]')?.content;
  if (!ticket) return;
  localStorage.setItem(stored("ticket"), ticket);
  document.cookie = "streamblr_has_ticket=1; max-age=7776000; samesite=lax";
  history.replaceState(null, "", location.pathname + location.hash);
}

async function ask(path, options = {}, patience = PATIENCE_MS) {
  const ticket = localStorage.getItem(stored("ticket"));
  const headers = { ...options.headers, ...(ticket && { Authorization: `Bearer ${ticket}` }) };
  const reply = await fetch(new URL(path, location.origin + location.pathname), { ...options, headers, signal: AbortSignal.timeout(patience) });
  return { status: reply.status, text: await reply.text() };
}

// All these times are by the service's clock. `since` is where the look before this one ended.
function noteLook(now) {
  const { seen, since } = JSON.parse(localStorage.getItem(stored("look"))) ?? { seen: now - DAY };
  const look = { seen: now, since: now - seen > AWAY_SECONDS ? seen : since };
  if (!document.hidden) localStorage.setItem(stored("look"), JSON.stringify(look));
}

function since() {
  const choice = byId("since")?.value ?? "looked", look = JSON.parse(localStorage.getItem(stored("look")));
  if (choice === "looked") return look?.since;
  return choice === "all" ? 0 : serviceTime - Number(choice);
}

function showLost(text) {
  const banner = byId("lost");
  banner.hidden = !text;
  if (banner.textContent !== text) banner.textContent = text;
  document.body.classList.toggle("is-lost", Boolean(text));
  if (text) document.title = "(!) streamblr";
}

async function refresh() {
  const query = new URLSearchParams(location.hash.slice(1)), turn = (latestAsk = Symbol());
  for (const [name, value] of Object.entries({ ...view, search: byId("search").value, since: since() }))
    if (value !== undefined) query.set(name, value);
  const { status, text } = await ask(`front?${query}`).catch(() => ({}));
  if (turn !== latestAsk && (status === 200 || Date.now() - heardAt < PATIENCE_MS)) return;
  if (status === 401) {
    document.cookie = "streamblr_has_ticket=; max-age=0";
    return showLost("You are signed out, so this page is out of date. Open the link that 'streamblr status' prints.");
  }
  if (status === 400) return showLost(`This page is out of date: ${text}.`);
  if (status !== 200) return showLost(`The service does not answer. This page has been out of date since ${new Date(heardAt).toLocaleTimeString()}, by this browser's clock.`);
  heardAt = Date.now();
  showLost("");
  patch(byId("front"), text);
  const { now, count } = byId("health").dataset;
  noteLook((serviceTime = Number(now)));
  document.title = `${count > 0 ? `(${count}) ` : ""}streamblr`;
  if (byId("pick-all")) byId("pick-all").checked = !document.querySelector("#open-list input:not(:checked)");
  loadCharts();
}

// Only those on the screen, and one at a time, so that a busy service has little to do.
async function loadCharts() {
  if (loadCharts.isBusy || document.hidden) return;
  loadCharts.isBusy = true;
  const isDue = (figure) => {
    const { top, bottom } = figure.getBoundingClientRect(), age = Date.now() - (figure.askedAt ?? 0);
    return bottom > -200 && top < innerHeight + 400 && age > CHART_MS && (!figure.isLoaded || figure.wasLive || "live" in figure.dataset);
  };
  for (let figure; (figure = [...document.querySelectorAll(".chart")].filter(isDue).sort((a, b) => (a.askedAt ?? 0) - (b.askedAt ?? 0))[0]); ) {
    figure.askedAt = Date.now();
    const { status, text } = await ask(`chart?${figure.dataset.query}`).catch(() => ({}));
    if (!status) break;
    if (status !== 200) continue;
    Object.assign(figure, { isLoaded: true, wasLive: "live" in figure.dataset });
    (figure.chart ??= new Chart(figure)).setData(JSON.parse(text));
  }
  loadCharts.isBusy = false;
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, document.hidden ? 15 * REFRESH_MS : REFRESH_MS);
}

async function send(answer) {
  if (answer.verb === "replaced" && !confirm("Forget all that was learned of this key?")) return;
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(answer) };
  const { status, text } = await ask("answer", request, ANSWER_MS).catch(() => ({}));
  const isDone = status === 200, said = byId("said");
  undoing = isDone && UNDOING[answer.verb] && { ...answer, verb: UNDOING[answer.verb], time: null };
  said.hidden = false;
  said.classList.toggle("failed", !isDone);
  said.firstChild.textContent = isDone ? `${text}.` : status === 400 ? `Not done: ${text}.` : "The service did not answer, so that may not have been done.";
  byId("undo-said").hidden = !undoing;
  await refresh();
}

const picked = () => [...document.querySelectorAll("#open-list input:checked")];

document.addEventListener("click", async ({ target }) => {
  const { answer, picked: verb, list, page } = target.dataset;
  if (answer) await send(JSON.parse(answer));
  else if (verb) {
    const boxes = picked();
    for (const box of boxes) box.checked = false;
    await send({ verb, events: boxes.map((box) => Number(box.value)) });
  } else if (list) {
    view[list] = Number(page);
    await refresh();
    byId(list)?.closest("section").scrollIntoView();
  } else if (target.id === "pick-all") for (const box of document.querySelectorAll("#open-list input")) box.checked = target.checked;
  else if (target.id === "undo-said") await send(undoing);
  else if (target.id === "close-said") byId("said").hidden = true;
});
document.addEventListener("input", ({ target }) => {
  if (target.id !== "search" && target.id !== "since") return;
  Object.assign(view, target.id === "search" ? { open_page: 0, ended_page: 0, keys_page: 0 } : { ended_page: 0 });
  refresh();
});
document.addEventListener("visibilitychange", refresh);
addEventListener("scroll", loadCharts, { passive: true });
addEventListener("hashchange", async () => {
  await refresh();
  scrollTo(0, 0);
  byId("key-title")?.focus({ preventScroll: true });
});

signIn();
// The first answer gives the service's time, and so shows whether this is a new look.
refresh().then(keepFresh);
