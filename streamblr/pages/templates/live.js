"use strict";
// Keeps the page fresh, and sends its buttons' answers.
const part = (id) => document.getElementById(id);
const LOST = "The service cannot be reached, so this page is out of date.";
const asked = {};

async function load(id, query) {
  const turn = (asked[id] = Symbol()), box = part(id);
  const response = await fetch(`${location.origin}${location.pathname}${id}?${query}`), text = await response.text();
  if (turn !== asked[id] || text === box.shown) return;
  box.shown = text;
  if (response.ok) box.innerHTML = text;
  else box.textContent = text;
  drawCharts(box);
}

async function refresh(isAsked) {
  const isZoomed = [...part("key").querySelectorAll(".chart")].some(({ chart }) => chart.chosen || chart.to - chart.from < chart.length);
  const key = location.hash.slice(1);
  try {
    if (!key) part("key").shown = part("key").textContent = "";
    else if (isAsked || !isZoomed) await load("key", key);
    await load("keys", new URLSearchParams({ search: part("search").value }));
    if (part("said").textContent === LOST) part("said").textContent = "";
  } catch {
    part("said").textContent = LOST;
  }
}

// A busy service answers slowly, and is then asked less often.
async function keepFresh() {
  const began = performance.now();
  if (!document.hidden) await refresh(false);
  setTimeout(keepFresh, Math.min(Math.max(3000, 30 * (performance.now() - began)), 20000));
}

document.addEventListener("click", async ({ target }) => {
  const { verb, watch, key, time } = target.dataset;
  if (!verb || (verb === "replaced" && !confirm("Forget all that was learned of this key?"))) return;
  const answer = { verb, watch: decodeURIComponent(watch), key: decodeURIComponent(key) || null, time: time || null };
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(answer) };
  target.disabled = true;
  part("said").textContent = await fetch(`${location.origin}${location.pathname}answer`, request).then((reply) => reply.text(), () => LOST);
  target.disabled = false;
  refresh(true);
});
part("search").oninput = () => refresh(false);
onhashchange = () => refresh(true).then(() => scrollTo(0, 0));
keepFresh();
