// Verdicts in plain words.

import { aside, badge, html } from "./dom.js";
import { duration, number, say } from "./words.js";

const UNSIGNED_RULES = new Set(["import_limit", "import_headroom"]); // their words give the direction

function amount(value) {
  const size = Math.abs(value);
  return number(value, size < 2 ? 3 : 1).replace(/\.?0+$/, "");
}

/** What was wrong. */
export function finding({ rule, element, limit, value, is_restriction }) {
  const shown = (figure) => amount(figure && UNSIGNED_RULES.has(rule) ? Math.abs(figure) : figure);
  const words = say(`rule.${rule}`, {
    element: element === "grid" ? say("page.grid") : element,
    limit: shown(limit),
    value: shown(value),
    percent: number(value === null ? null : 100 * value),
  });
  return is_restriction ? words + say("verdict.restriction") : words;
}

export function verdicts(snapshot) {
  return snapshot.verdicts.length ? html("ol", "", snapshot.verdicts.map(entry)) : aside(say("verdict.none"));
}

function entry(verdict) {
  const { devices, device_count, action, age_s, times, stands } = verdict;
  const names = devices.join(say("page.comma"));
  const who = device_count > devices.length ? say("verdict.many", { names, count: device_count }) : names;
  const outcome = devices.length ? say(`action.${action}`, { who }) : say("verdict.unmet");
  const details = [say("page.ago", { span: duration(age_s) }), times > 1 && say("verdict.times", { times })];
  return html(
    "li",
    "",
    html("h3", "", html("span", "", outcome), stands && badge("warn", say("verdict.stands"))),
    html("p", "", finding(verdict)),
    aside(details.filter(Boolean).join(" · ")),
  );
}
