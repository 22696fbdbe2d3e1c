// The small panels. Each takes a snapshot, and gives what to show.

import { aside, badge, facts, html } from "./dom.js";
import { finding } from "./verdicts.js";
import { duration, moment, number, power, say } from "./words.js";

const MODE_TONES = { PLAN: "good", HOLD: "warn", DEFAULT: "info", SAFE: "warn", STOP: "bad" };
const DIGEST_CHARS = 12;

export const modeBadge = (name) => badge(MODE_TONES[name], say(`mode.${name}`));

export function mode(snapshot) {
  const ground = ({ mode, cause, count }) =>
    html(
      "li",
      "",
      modeBadge(mode),
      html("span", "", say("mode_panel.count", { count, why: say(`cause.${cause}`) })),
    );
  return [
    html("p", `headline ${MODE_TONES[snapshot.mode]}`, say(`mode.${snapshot.mode}`)),
    html("p", "", say(`mode_meaning.${snapshot.mode}`)),
    html("ul", "grounds", snapshot.grounds.map(ground)),
    notices(snapshot).map((text) => html("p", "notice", text)),
    snapshot.has_grid && facts([say("mode_panel.grid"), gridPower(snapshot.grid_kw)]),
  ];
}

function gridPower(kw) {
  return kw === null
    ? power(kw)
    : say(kw < 0 ? "mode_panel.importing" : "mode_panel.exporting", { kw: power(Math.abs(kw)) });
}

function notices(snapshot) {
  const unlisted = snapshot.unmet_count - snapshot.unmet_limits.length;
  return [
    ...["local_stop", "exiting", "observing"].map((flag) => snapshot[flag] && say(`notice.${flag}`)),
    !snapshot.clock_trusted && say("notice.clock"),
    snapshot.store_error && say("notice.store", { error: snapshot.store_error }),
    ...Object.entries(snapshot.restrictions).map(restriction),
    ...snapshot.unmet_limits.map((limit) => say("notice.unmet", { finding: finding(limit) })),
    unlisted > 0 && say("page.omitted", { count: unlisted }),
  ].filter(Boolean);
}

function restriction([source, { max_export_kw, max_import_kw, stop, input_lost }]) {
  const terms = [
    stop && say("restriction.stop"),
    Number.isFinite(max_export_kw) && say("restriction.export", { kw: power(max_export_kw) }),
    Number.isFinite(max_import_kw) && say("restriction.import", { kw: power(max_import_kw) }),
    input_lost && say("restriction.lost"),
  ];
  return say("restriction.by", { source, terms: terms.filter(Boolean).join(say("page.comma")) });
}

export function plans(snapshot) {
  if (!snapshot.plans.length) return aside(say("plan.none"));
  return [
    snapshot.plans.map((each) => plan(each, snapshot)),
    snapshot.omitted.plans > 0 && aside(say("page.omitted", { count: snapshot.omitted.plans })),
  ];
}

function plan(held, { now_ms, clock_trusted }) {
  const when = (at_ms) => {
    const span = duration(Math.abs(at_ms - now_ms) / 1000);
    const relative = clock_trusted && aside(say(at_ms > now_ms ? "page.in" : "page.ago", { span }));
    return [moment(at_ms, now_ms), relative];
  };
  const names = (ids) => ids.join(say("page.comma"));
  const envelope = held.envelope_id !== null && aside(say("plan.envelope", { id: held.envelope_id }));
  return html(
    "article",
    "",
    html(
      "h3",
      "",
      html("span", "", held.proposal_id),
      held.followers
        ? badge("good", say("plan.followed", { count: held.followers }))
        : badge("plain", say("plan.idle")),
      clock_trusted && held.expires_at_ms <= now_ms && badge("warn", say("plan.lapsed")),
    ),
    facts(
      [say("plan.approved_by"), html("strong", "", names(held.approvers)), envelope],
      [say("plan.lapses"), when(held.expires_at_ms)],
      held.hold_until_ms > held.expires_at_ms && [say("plan.held_until"), when(held.hold_until_ms)],
      [say("plan.approved_until"), when(held.approved_until_ms)],
    ),
    aside(
      say("plan.origin", { originator: held.originator, permitters: names(held.permitted_by) }),
      html("code", "", held.proposal_digest.slice(0, DIGEST_CHARS)),
    ),
  );
}

export function advice({ advice: pieces, now_ms }) {
  const piece = ({ strategy, backend, until_ms, explanation }) =>
    html(
      "article",
      "",
      html("h3", "", say(`strategy.${strategy}`)),
      html("p", "", explanation),
      aside(say("advice.source", { backend, until: moment(until_ms, now_ms) })),
    );
  return pieces.length > 0 && pieces.map(piece);
}

export function link({ link: broker, queue }) {
  const backlog = ([name, { waiting, dropped, thinned }]) => [
    say(`queue.${name}`),
    say("link.waiting", { count: waiting }),
    dropped + thinned > 0 && aside(say("link.lost", { dropped, thinned })),
  ];
  return [
    html("p", `figure ${broker.connected ? "good" : "bad"}`, say(broker.connected ? "link.up" : "link.down")),
    !broker.connected && broker.error && aside(broker.error),
    facts(...Object.entries(queue).map(backlog), [say("link.restarts"), number(broker.restarts)]),
  ];
}

export function latency({ step_us, poll_ms, cycles, late_cycles }) {
  const micros = (us) => number(us, 0, "µs");
  return [
    html("p", "figure", micros(step_us.p99), " ", html("small", "", "p99")),
    facts(
      [say("latency.median"), micros(step_us.p50)],
      [say("latency.longest"), micros(step_us.max)],
      [say("latency.poll"), number(poll_ms.p99, 1, "ms")],
      [say("latency.late"), `${late_cycles} / ${cycles}`],
    ),
  ];
}
