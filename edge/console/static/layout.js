// Lays a network out as a tree from its sources: each bus gets a depth and a lane. It touches no page.

/** Gives `nodes`, the `edges` of the tree, and the `ties` that would close a loop. */
export function layOut(buses, links) {
  const nodes = new Map(buses.map((bus) => [bus.name, { bus, edges: [], children: [] }]));
  for (const link of links)
    join(
      link.buses.map((name) => nodes.get(name)),
      [link],
    );
  for (const node of nodes.values()) if (isTerminal(node)) fold(node, nodes);

  const roots = [...nodes.values()].sort((a, b) => b.bus.is_source - a.bus.is_source);
  const edges = [];
  let lanes = 0;
  for (const root of roots) {
    if (root.depth !== undefined) continue;
    edges.push(...grow(root));
    lanes = assignLanes(root, lanes);
  }
  const all = new Set(roots.flatMap((node) => node.edges));
  for (const edge of edges) all.delete(edge);
  return {
    nodes: roots,
    edges,
    ties: [...all],
    lanes,
    depths: 1 + Math.max(...roots.map((node) => node.depth)),
  };
}

/** An edge's `parts` are its links, in order from the first of its `ends`. */
function join(ends, parts) {
  const edge = { ends, parts };
  for (const end of ends) end.edges.push(edge);
}

const isSwitch = (link) => "position" in link;
const beyond = (edge, node) => edge.ends[edge.ends[0] === node ? 1 : 0];
const partsFrom = (edge, node) => (edge.ends[0] === node ? edge.parts : [...edge.parts].reverse());

/** The bare point between a switch and its line. As a bus of its own it would double the drawing. */
function isTerminal(node) {
  const { bus, edges } = node;
  const parts = edges.flatMap((edge) => edge.parts);
  const isBare = !bus.is_source && !bus.is_loaded && !bus.devices.length && !bus.earths.length;
  if (!isBare || edges.length !== 2 || beyond(edges[0], node) === beyond(edges[1], node)) return false;
  return (
    bus.is_stub || (parts.length === 2 && parts.some(isSwitch) && parts.some((link) => link.kind === "line"))
  );
}

function fold(node, nodes) {
  const [first, second] = node.edges;
  const ends = [beyond(first, node), beyond(second, node)];
  for (const end of ends) end.edges = end.edges.filter((edge) => !node.edges.includes(edge));
  join(ends, [...partsFrom(first, ends[0]), ...partsFrom(second, node)]);
  nodes.delete(node.bus.name);
}

/** By the normal positions, so that the drawing keeps its shape when a switch moves. */
function grow(root) {
  const [closed, open, taken] = [[], [], []];
  const reach = (node, depth) => {
    node.depth = depth;
    for (const edge of node.edges)
      (edge.parts.some((link) => link.is_normally_open) ? open : closed).push([node, edge]);
  };
  reach(root, 0);
  while (closed.length || open.length) {
    const [parent, edge] = closed.shift() ?? open.shift();
    const child = beyond(edge, parent);
    if (child.depth !== undefined) continue;
    taken.push(Object.assign(edge, { parts: partsFrom(edge, parent), ends: [parent, child] }));
    parent.children.push(child);
    reach(child, parent.depth + 1);
  }
  return taken;
}

const furthest = (node) => (node.furthest ??= Math.max(node.depth, ...node.children.map(furthest)));

/** Gives the next free lane. The longest way keeps its own and late branches lie nearest, so none cross. */
function assignLanes(node, lane) {
  node.lane = lane;
  const children = [...node.children].sort((a, b) => furthest(b) - furthest(a));
  return children.length ? children.reduce((free, child) => assignLanes(child, free), lane) : lane + 1;
}
