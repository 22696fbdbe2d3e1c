// The tables of devices and of switchgear.

import { aside, badge, html, table } from "./dom.js";
import { modeBadge } from "./panels.js";
import { finding } from "./verdicts.js";
import { duration, number, power, say, UNKNOWN } from "./words.js";

const POSITION_TONES = { closed: "info", open: "plain", between: "warn", faulty: "bad", unknown: "bad" };

const column = (name, classes, cell) => ({ heading: say(`column.${name}`), classes, cell });
const isSwitchgear = (device) => "position" in device;

export function devices(snapshot) {
  const rows = snapshot.devices.filter((device) => !isSwitchgear(device));
  const columns = [
    column("device", "name", name),
    column("mode", "", (device) => device.mode && modeBadge(device.mode)),
    column("power", "amount", (device) => "p_kw" in device && power(device.p_kw)),
    column("setpoint", "amount", (device) => "setpoint_kw" in device && power(device.setpoint_kw)),
    column("charge", "amount", (device) => "soc_pct" in device && charge(device.soc_pct)),
    column("age", "amount", age),
    column("notes", "notes", notes),
  ];
  const { devices: omitted } = snapshot.omitted;
  return [table(columns, rows), omitted > 0 && aside(say("device.omitted", { count: omitted }))];
}

export function switchgear(snapshot) {
  const rows = snapshot.devices.filter(isSwitchgear);
  const tile = (device) =>
    html(
      "li",
      "",
      html("h3", "", html("span", "", device.name), badge(POSITION_TONES[device.position], position(device))),
      aside(say(`kind.${device.kind}`), " · ", age(device)),
      notes(device),
    );
  return rows.length > 0 && html("ul", "tiles", rows.map(tile));
}

function position({ kind, position }) {
  const isLock = kind === "door_lock" && (position === "open" || position === "closed");
  return say(`${isLock ? "lock" : "position"}.${position}`);
}

const name = (device) => [
  html("strong", "", device.name),
  " ",
  html("small", "", say(`kind.${device.kind}`)),
];

function charge(soc_pct) {
  if (soc_pct === null) return UNKNOWN;
  const gauge = html("meter", "");
  gauge.value = soc_pct / 100;
  return [gauge, number(soc_pct, 0, "%")];
}

function age({ age_s, is_fresh }) {
  if (age_s === null) return badge("bad", say("device.never"));
  const text = age_s < 10 ? say("unit.second", { n: number(age_s, 1) }) : duration(age_s);
  return is_fresh ? text : badge("bad", say("device.stale", { span: text }));
}

function notes({ cause, following, verdict, error, tag }) {
  return [
    cause && cause !== "none" && html("p", "", say(`cause.${cause}`)),
    verdict && html("p", "", finding(verdict)),
    following === false && html("p", "bad", say("device.astray")),
    typeof tag === "string" && html("p", "warn", say("device.tagged", { reason: tag })),
    error && html("p", "bad", error),
  ];
}
