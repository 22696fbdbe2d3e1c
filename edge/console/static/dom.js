// Builds elements. A string only ever becomes a text node, so outside text stays text.

const SVG = "http://www.w3.org/2000/svg";

export const find = (selector) => document.querySelector(selector);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, classes, children) {
  if (classes) element.setAttribute("class", classes);
  element.append(...present(children));
  return element;
}

/** As `html("p", "aside", "Some text")`. Children that are null or false are left out. */
export function html(tag, classes, ...children) {
  return build(document.createElement(tag), classes, children);
}

export function svg(tag, { classes, ...attributes }, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return build(element, classes, children);
}

/** Changes only what differs, so that a selection, a tooltip or a scrolled drawing outlasts a refresh. */
export function fill(parent, ...children) {
  patchChildren(parent, build(document.createDocumentFragment(), "", children));
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, at) => (old.childNodes[at] ? patch(old.childNodes[at], node) : old.append(node)));
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.cloneNode().isEqualNode(fresh.cloneNode())) patchChildren(old, fresh);
  else old.replaceWith(fresh);
}

/** `tone` is "good", "warn", "bad", "info" or "plain". */
export const badge = (tone, text) => html("span", `badge ${tone}`, text);

export const aside = (...children) => html("p", "aside", children);

/** Of [term, value] pairs. */
export function facts(...pairs) {
  const entry = ([term, ...value]) => html("div", "", html("dt", "", term), html("dd", "", value));
  return html("dl", "", pairs.filter(Boolean).map(entry));
}

/** Each cell carries its heading, since on a phone a row becomes a card. */
export function table(columns, rows) {
  const cell = (row) => (column) => {
    const element = html("td", column.classes, column.cell(row));
    element.dataset.heading = column.heading;
    return element;
  };
  return html(
    "table",
    "",
    html(
      "thead",
      "",
      html(
        "tr",
        "",
        columns.map((column) => html("th", column.classes, column.heading)),
      ),
    ),
    html(
      "tbody",
      "",
      rows.map((row) => html("tr", "", columns.map(cell(row)))),
    ),
  );
}
