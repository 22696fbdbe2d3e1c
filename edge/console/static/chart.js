// Plan against actual, with limits: the samples up to now, and the plan's steps beyond.

import { fill, find, html } from "./dom.js";
import { locale, moment, number, power, say } from "./words.js";

const HEIGHT_PX = 260;
const LEAST_PAST_S = 60;
const NEAR_SHARE_OF_PAST = 0.25;
const LINES = [
  { key: "actual_kw", colour: "--info", width: 2 },
  { key: "planned_kw", colour: "--plan", width: 2, dash: [7, 5], isStepped: true },
  { key: "setpoint_kw", colour: "--muted", width: 1, isStepped: true },
  { key: "min_kw", colour: "--bad", width: 1, dash: [3, 3], isStepped: true },
  { key: "max_kw", colour: "--bad", width: 1, dash: [3, 3], isStepped: true },
];

const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);

export class Chart {
  #plot = null;
  #look = ""; // all that uPlot is told only once
  #now_s = 0;
  #span_s = [0, 1];

  constructor(onChoice) {
    for (const id of ["#target", "#span"]) find(id).addEventListener("change", onChoice);
  }

  /** Empty at first, which leaves the choice to the gateway. */
  get target() {
    return find("#target").value;
  }

  show({ chart, targets, omitted, now_ms }) {
    find("#chart").hidden = !chart;
    if (!chart) return;
    this.#offer(targets, targets.includes(this.target) ? this.target : chart.target);
    find("#plot").classList.toggle("waiting", chart.target !== this.target);
    fill(
      find("#chart-note"),
      say("chart.note"),
      omitted.charts > 0 && say("chart.omitted", { count: omitted.charts }),
    );

    const lines = LINES.filter(({ key }) => key !== "setpoint_kw" || chart.target !== "grid");
    const past_s = Math.max(-(chart.times_s[0] ?? 0), LEAST_PAST_S);
    const planned_s = find("#span").value === "ahead" ? (chart.ahead.at(-1)?.[0] ?? 0) : 0;
    const ahead_s = Math.max(1.02 * planned_s, NEAR_SHARE_OF_PAST * past_s);
    this.#now_s = now_ms / 1000;
    this.#span_s = [this.#now_s - past_s, this.#now_s + ahead_s];
    this.#prepare(lines).setData(columns(chart, lines, this.#now_s, ahead_s));
  }

  #offer(targets, chosen) {
    const option = (name) =>
      Object.assign(html("option", "", name === "grid" ? say("page.grid") : name), { value: name });
    fill(find("#target"), targets.map(option));
    if (this.target !== chosen) find("#target").value = chosen;
  }

  #prepare(lines) {
    const size = { width: find("#plot").clientWidth, height: HEIGHT_PX };
    const look = JSON.stringify([size, lines, locale(), colour("--text")]);
    if (look !== this.#look) {
      this.#plot?.destroy();
      this.#plot = new uPlot({ ...size, ...this.#options(lines) }, [], find("#plot"));
      this.#look = look;
    }
    return this.#plot;
  }

  #options(lines) {
    const rule = { stroke: colour("--rule"), width: 1 };
    const axis = { stroke: colour("--muted"), grid: rule, ticks: rule, font: "12px system-ui, sans-serif" };
    // Away from the pointer, the legend gives the present.
    const shown = (plot, value, line, at) =>
      at === null ? plot.data[line]?.[plot.data[0].findLastIndex((at_s) => at_s < this.#now_s)] : value;
    const time = (...place) => moment(1000 * shown(...place), 1000 * this.#now_s);
    return {
      padding: [14, 8, 0, 0],
      cursor: { y: false, drag: { x: false } },
      scales: { x: { range: () => this.#span_s } },
      axes: [
        { ...axis, size: 32, space: 80, values: clockLabels },
        {
          ...axis,
          size: 58,
          values: (_, ticks_kw, _axis, _space, step_kw) =>
            ticks_kw.map((kw) => number(kw, decimals(step_kw))),
        },
      ],
      series: [
        { label: say("chart.time"), value: time },
        ...lines.map(({ key, colour: name, width, dash, isStepped }) => ({
          label: say(`line.${key}`),
          stroke: colour(name),
          width,
          dash: dash?.map((px) => px * devicePixelRatio),
          paths: isStepped ? uPlot.paths.stepped({ align: 1 }) : undefined,
          points: { show: false },
          value: (...place) => power(shown(...place)),
        })),
      ],
      hooks: { drawClear: [(plot) => this.#shadeFuture(plot)] },
    };
  }

  #shadeFuture({ ctx, bbox, valToPos }) {
    const now_px = valToPos(this.#now_s, "x", true);
    ctx.save();
    ctx.fillStyle = colour("--ground");
    ctx.fillRect(now_px, bbox.top, bbox.left + bbox.width - now_px, bbox.height);
    ctx.restore();
  }
}

const decimals = (step) => (String(step).split(".")[1] ?? "").length;

function clockLabels(_plot, ticks_s, _axis, _space, step_s) {
  const parts = { hour: "2-digit", minute: "2-digit", second: step_s < 60 ? "2-digit" : undefined };
  return ticks_s.map((at_s) => new Date(1000 * at_s).toLocaleTimeString(locale(), parts));
}

/** The times, then each line. Ahead of now there is only the plan, between the present limits. */
function columns(chart, lines, now_s, ahead_s) {
  const steps = chart.ahead.filter(([in_s]) => in_s < ahead_s);
  // Each value is given at both of its ends, since a line stops at its last point before a gap.
  const ahead = (steps.length ? steps : [[0, null]]).flatMap(([in_s, kw], at) => [
    [in_s, kw],
    [steps[at + 1]?.[0] ?? ahead_s, kw],
  ]);
  const future = (key, planned_kw) => {
    if (key === "planned_kw") return planned_kw;
    return key === "min_kw" || key === "max_kw" ? (chart[key].at(-1) ?? null) : null;
  };
  return [
    [...chart.times_s, ...ahead.map(([in_s]) => in_s)].map((in_s) => now_s + in_s),
    ...lines.map(({ key }) => [...chart[key], ...ahead.map(([, kw]) => future(key, kw))]),
  ];
}
