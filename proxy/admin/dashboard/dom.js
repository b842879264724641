// Builds the page. A string only ever becomes a text node, so nothing that a tool or a user wrote is read as markup.

import { UNKNOWN } from "./format.js";

/** Attributes named `on…` are listeners. Children that are null, false or empty are left out. */
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const present = (children) => children.flat().filter((child) => child || child === 0);

/** The content security policy forbids style attributes, and allows this. */
export function sized(element, dimension, share) {
  element.style[dimension] = `${share * 100}%`;
  return element;
}

export const figure = (text) => (text === UNKNOWN ? el("span", { class: "unknown" }, text) : text);
export const muted = (...text) => el("p", { class: "muted" }, ...text);
export const empty = (...text) => el("p", { class: "empty" }, ...text);
export const badge = (text, tone = "") => el("span", { class: `badge ${tone}` }, text);
export const badges = (...each) => el("span", { class: "badges" }, ...each);
export const pair = (...cards) => el("div", { class: "pair" }, ...cards);
export const readout = (...text) => el("span", { class: "readout" }, ...text);
export const code = (text) => el("code", {}, text);

/** `key` is what the element is known by when the page is drawn again. */
export const link = (href, key, ...text) => el("a", { href, "data-key": key }, ...text);
export const button = (text, onclick) => el("button", { type: "button", onclick, "data-key": text }, text);

export function list(kind, items, tag = "ul") {
  const rows = items.map((item) => el("li", {}, item));
  return el(tag, { class: kind }, rows);
}

/** Content that scrolls once it is long. */
export const capped = (key, content) => el("div", { class: "capped", "data-key": key }, content);

export function card(title, aside, ...content) {
  const heading = el("div", { class: "heading" }, el("h2", {}, title), aside);
  return el("section", { class: "card", "aria-label": title }, heading, ...content);
}

/** Each tile is a name, a value and a note. */
export function tiles(...each) {
  const tile = ([name, value, note]) => [
    el("dt", {}, name),
    el("dd", { class: "value" }, figure(value)),
    el("dd", { class: "note" }, note),
  ];
  return el(
    "dl",
    { class: "tiles" },
    each.map((parts) => el("div", { class: "card" }, tile(parts))),
  );
}

/** A column is a heading, a function from a row to its cell, and classes: `figure`, or `minor` to hide when narrow. */
export function table(columns, rows) {
  const headings = columns.map(([name, , kind]) => el("th", { scope: "col", class: kind }, name));
  const cells = (row) => columns.map(([, cell, kind]) => el("td", { class: kind }, figure(cell(row))));
  const body = el(
    "tbody",
    {},
    rows.map((row) => el("tr", {}, cells(row))),
  );
  return el("div", { class: "scrolls" }, el("table", {}, el("thead", {}, el("tr", {}, headings)), body));
}

/** Where an arrow, Home or End key leads among `length` things. Undefined for any other key. */
export function moved(event, at, length) {
  const targets = { ArrowLeft: at - 1, ArrowUp: at - 1, ArrowRight: at + 1, ArrowDown: at + 1, Home: 0, End: length };
  if (!(event.key in targets) || event.altKey || event.metaKey) return undefined;
  event.preventDefault();
  return Math.max(0, Math.min(length - 1, targets[event.key]));
}
