// Asks for a snapshot every second while the page is in view, and says so when what it shows is old.

import { Chart } from "./chart.js";
import { devices, switchgear } from "./devices.js";
import { badge, fill, find } from "./dom.js";
import { feeder } from "./feeder.js";
import { advice, latency, link, mode, plans } from "./panels.js";
import { verdicts } from "./verdicts.js";
import { duration, locale, moment, say, switchLanguage } from "./words.js";

const EVERY_MS = 1000;
const STALE_AFTER_MS = 5000;
// By the id of a section. One whose panel gives nothing is hidden.
const PANELS = { mode, plans, advice, feeder, verdicts, link, latency, devices, switchgear };

const chart = new Chart(render);

let snapshot = null;
let heard_ms = Date.now();
let failure = null; // of the last request: "gone" or "silent"

async function poll() {
  if (!document.hidden) failure = await refresh();
  setTimeout(poll, EVERY_MS);
  render();
}

async function refresh() {
  try {
    const query = new URLSearchParams({ chart: chart.target });
    const response = await fetch(`snapshot.json?${query}`, { signal: AbortSignal.timeout(STALE_AFTER_MS) });
    if (!response.ok) return "silent";
    snapshot = await response.json();
    heard_ms = Date.now();
    return null;
  } catch {
    return "gone";
  }
}

function staleness() {
  if (failure) return failure;
  if (Date.now() - heard_ms > STALE_AFTER_MS) return "waiting";
  return snapshot && !snapshot.is_cycling ? "stalled" : null;
}

function renderFreshness() {
  const why = staleness();
  document.body.classList.toggle("stale", Boolean(why));
  find("#stale").hidden = !why;
  if (!why)
    return fill(find("#pulse"), snapshot && badge("good", say("page.live", { at: moment(snapshot.now_ms) })));
  const age_s = (Date.now() - heard_ms) / 1000 + (snapshot?.cycle_age_s ?? 0);
  fill(
    find("#pulse"),
    badge("bad", snapshot ? say("page.old", { span: duration(age_s) }) : say("page.no_data")),
  );
  fill(find("#stale"), say(`stale.${why}`), snapshot && say("stale.shown"));
}

function renderFrame() {
  document.documentElement.lang = locale();
  for (const element of document.querySelectorAll("[data-word]")) fill(element, say(element.dataset.word));
  for (const element of document.querySelectorAll("[data-label]")) {
    element.setAttribute("aria-label", say(element.dataset.label));
  }
  fill(find("#language"), say("page.other_language"));
}

function render() {
  renderFrame();
  renderFreshness();
  if (!snapshot) return;
  find("main").hidden = false;
  document.title = `${snapshot.site} · ${staleness() ? say("page.no_data") : say(`mode.${snapshot.mode}`)}`;
  fill(find("#site"), snapshot.site);
  fill(find("footer"), say("page.footer", { version: snapshot.version, span: duration(snapshot.uptime_s) }));
  for (const [id, panel] of Object.entries(PANELS)) {
    const content = panel(snapshot, find("main").clientWidth);
    find(`#${id}`).hidden = !content;
    fill(find(`#${id} > div`), content);
  }
  chart.show(snapshot);
}

find("#language").addEventListener("click", () => {
  switchLanguage();
  render();
});
window.addEventListener("resize", render);
document.addEventListener("visibilitychange", renderFreshness);
setInterval(renderFreshness, EVERY_MS); // also while a request hangs
render();
poll();
