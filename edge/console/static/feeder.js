// The feeder as a one-line drawing: across the page where it fits, and else down it.

import { aside, facts, html, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { number, say, UNKNOWN } from "./words.js";

const NEAR_LIMIT_PU = 0.01;
const CHAR_PX = 6.4;
const PADDING_PX = 76; // between the page's width and the drawing's
const ACROSS = { least_depth_px: 56, most_depth_px: 130, lane_px: 72 };
const DOWN = { depth_px: 68, least_lane_px: 72, most_lane_px: 150 };
const TIE_LANES = 0.6; // the width of the track that each tie has to itself
const TIE_TURNS = [0.32, 0.22, 0.12]; // how far past its buses it turns; neighbours differ

export function feeder({ feeder: network, omitted }, page_px) {
  if (!network) return null;
  return [
    network.looped && html("p", "notice", say("feeder.looped")),
    network.unknown_position && html("p", "notice", say("feeder.lost", { name: network.unknown_position })),
    summary(network),
    omitted.buses
      ? aside(say("feeder.omitted", { count: omitted.buses }))
      : [html("div", "scroller", drawing(layOut(network.buses, network.links), page_px - PADDING_PX)), key()],
  ];
}

function summary({ lowest_pu, highest_pu, most_loaded, most_loaded_pct, transformers }) {
  const heat = ({ name, hot_spot_c, top_oil_c }) => [
    name,
    say("feeder.heat", { hot_spot: number(hot_spot_c, 0, "°C"), top_oil: number(top_oil_c, 0, "°C") }),
  ];
  return facts(
    [say("feeder.lowest"), number(lowest_pu, 3, "pu")],
    [say("feeder.highest"), number(highest_pu, 3, "pu")],
    [
      say("feeder.most_loaded"),
      most_loaded === null ? UNKNOWN : `${most_loaded} · ${number(most_loaded_pct, 0, "%")}`,
    ],
    ...transformers.map(heat),
  );
}

const clamp = (value, low, high) => Math.floor(Math.min(Math.max(value, low), high));

/** `at` gives the point for a depth and a lane, and `label_px` is the room for a name. */
function frameFor({ depths, lanes: own_lanes, ties }, room_px) {
  const lanes = own_lanes + ties.length * TIE_LANES;
  if (depths * ACROSS.least_depth_px <= room_px) {
    const step_px = clamp(room_px / depths, ACROSS.least_depth_px, ACROSS.most_depth_px);
    const at = (depth, lane) => [(depth + 0.5) * step_px, 44 + lane * ACROSS.lane_px];
    return {
      isAcross: true,
      at,
      label_px: step_px - 4,
      size: [depths * step_px, lanes * ACROSS.lane_px + 22],
    };
  }
  const step_px = clamp((room_px - 14) / lanes, DOWN.least_lane_px, DOWN.most_lane_px);
  const at = (depth, lane) => [14 + lane * step_px, 34 + depth * DOWN.depth_px];
  return {
    isAcross: false,
    at,
    label_px: step_px - 22,
    size: [14 + lanes * step_px, depths * DOWN.depth_px],
  };
}

function drawing(tree, room_px) {
  const frame = frameFor(tree, room_px);
  const [width, height] = frame.size;
  return svg(
    "svg",
    { width, height, role: "img", "aria-label": say("title.feeder") },
    tree.ties.map((tie, at) => drawTie(tie, at, tree.lanes, frame)),
    tree.edges.map((edge) => drawEdge(edge, frame)),
    tree.nodes.map((node) => drawBus(node, frame)),
  );
}

function wireClasses({ ends, parts }) {
  if (ends.some((end) => end.bus.is_dead) || parts.some((link) => link.position === "open"))
    return "wire dead";
  return parts.some((link) => link.loading_pct > 100) ? "wire bad" : "wire";
}

function drawEdge(edge, frame) {
  const [parent, child] = edge.ends;
  const corners = [
    frame.at(parent.depth, parent.lane),
    frame.at(parent.depth, child.lane),
    frame.at(child.depth, child.lane),
  ];
  const along = (share) => frame.at(parent.depth + share, child.lane);
  return drawWire(
    edge,
    svg("polyline", { classes: wireClasses(edge), points: corners.join(" ") }),
    along,
    frame,
  );
}

/** It leaves each end aslant, for a track beyond the last lane, so that its switch lies on nothing else. */
function drawTie(tie, rank, lanes, frame) {
  const [first, second] = tie.ends;
  const [track, turn] = [lanes + rank * TIE_LANES, TIE_TURNS[rank % TIE_TURNS.length]];
  const [from, to] = [first.depth + turn, second.depth + (second.depth === first.depth ? -turn : turn)];
  const leg = (end, depth) => [
    frame.at(end.depth, end.lane),
    frame.at(depth, end.lane + 0.2),
    frame.at(depth, track),
  ];
  const points = [...leg(first, from), ...leg(second, to).reverse()].join(" ");
  const along = (share) => frame.at(from + (to - from) * share, track);
  return drawWire(tie, svg("polyline", { classes: wireClasses(tie), points }), along, frame);
}

function drawWire({ parts }, wire, along, frame) {
  const marked = parts.filter((link) => link.kind !== "line");
  wire.append(svg("title", {}, parts.map(describe).join("\n")));
  return [wire, marked.map((link, at) => drawLink(link, along((at + 1) / (marked.length + 1)), frame))];
}

function describe({ name, kind, position, loading_pct }) {
  const state = position ? say(`position.${position}`) : number(loading_pct, 0, "%");
  return `${name} · ${say(`kind.${kind}`)} · ${state}`;
}

function drawLink(link, point, frame) {
  const coils = [-4, 4, -4].map((px) =>
    svg("circle", { classes: "coil", [frame.isAcross ? "cx" : "cy"]: px, r: 7 }),
  );
  const symbol = link.kind === "transformer" ? coils : switchSymbol(link.kind, link.position);
  const isRemarkable = link.position && link.position !== "closed";
  const place = frame.isAcross ? { y: 19, "text-anchor": "middle" } : { x: 9, y: 1 };
  const label = isRemarkable && svg("text", { classes: "state", ...place }, say(`position.${link.position}`));
  return svg("g", { transform: `translate(${point})` }, svg("title", {}, describe(link)), symbol, label);
}

/** A breaker is square and any other switch round. Each is filled while it is closed. */
function switchSymbol(kind, position) {
  const classes = `switch ${position}`;
  return kind === "breaker"
    ? svg("rect", { classes, x: -5, y: -5, width: 10, height: 10 })
    : svg("circle", { classes, r: 5 });
}

function voltageTone({ is_dead, voltage_pu, limits_pu: [low_pu, high_pu] }) {
  if (is_dead || voltage_pu === null) return "dead";
  const margin_pu = Math.min(voltage_pu - low_pu, high_pu - voltage_pu);
  if (margin_pu < 0) return "bad";
  return margin_pu < NEAR_LIMIT_PU ? "warn" : "good";
}

function shortened(name, length) {
  const [chars, half] = [[...name], Math.floor((length - 1) / 2)];
  return chars.length > length ? [...chars.slice(0, half), "…", ...chars.slice(-half)].join("") : name;
}

function drawBus({ bus, depth, lane }, { at, isAcross, label_px }) {
  const name = shortened(bus.name, Math.floor(label_px / CHAR_PX));
  const voltage = bus.is_dead ? say("feeder.dead") : number(bus.voltage_pu, 3);
  const [place, top] = isAcross ? [{ "text-anchor": "middle" }, -29] : [{ x: 11 }, -20];
  const limits = bus.limits_pu.map((pu) => number(pu, 2)).join("–");
  return svg(
    "g",
    { classes: `bus ${voltageTone(bus)}`, transform: `translate(${at(depth, lane)})` },
    svg("title", {}, [`${bus.name} · ${bus.kv} kV · ${voltage} (${limits} pu)`, ...bus.devices].join("\n")),
    bus.earths.length > 0 && drawEarth(bus.earths, isAcross),
    bus.is_source ? sourceSymbol() : svg("path", { classes: "bar", d: isAcross ? "M0-9V9" : "M-9 0H9" }),
    !bus.is_stub && svg("text", { ...place, y: top }, name),
    !bus.is_stub && svg("text", { ...place, y: top + 14, classes: "voltage" }, voltage),
  );
}

function sourceSymbol() {
  return [
    svg("circle", { classes: "source", r: 9 }),
    svg("path", { classes: "source", d: "M-5 0Q-2.5-7 0 0T5 0" }),
  ];
}

/** One symbol for a bus's earthing switches: open only if all of them are. */
function drawEarth(earths, isAcross) {
  const positions = earths.map(([, position]) => position);
  const position = positions.includes("closed")
    ? "closed"
    : (positions.find((each) => each !== "open") ?? "open");
  const titles = earths.map(([name, position]) => describe({ name, kind: "earthing_switch", position }));
  return svg(
    "g",
    { transform: isAcross ? "rotate(35)" : "rotate(-55)" },
    svg("title", {}, titles.join("\n")),
    svg("path", { classes: "earth", d: "M0 0V28M-6 28H6M-4 31H4M-1.5 34H1.5" }),
    svg("g", { transform: "translate(0 18)" }, switchSymbol("earthing_switch", position)),
  );
}

function key() {
  const entry = (symbol, text) =>
    html("li", "", svg("svg", { width: 14, height: 14, viewBox: "-7 -7 14 14" }, symbol), text);
  const bar = (tone) => svg("g", { classes: `bus ${tone}` }, svg("path", { classes: "bar", d: "M0-5V5" }));
  return html(
    "ul",
    "key",
    ["closed", "open", "unknown"].map((position) =>
      entry(switchSymbol("breaker", position), say(`position.${position}`)),
    ),
    ["good", "warn", "bad", "dead"].map((tone) => entry(bar(tone), say(`voltage.${tone}`))),
  );
}
