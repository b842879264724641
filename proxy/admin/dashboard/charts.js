// A figure over time, as columns. A gap had no requests; a hatched column had some, and no figure.

import { card, el, empty, moved, sized } from "./dom.js";
import { counted, money, percent } from "./format.js";

export function hitRateChart(series) {
  const scale = () => ["100%", "50%", "0%"];
  const unknown = "No provider reported cache reads in this period.";
  const value = (group) => group.cache.hit_rate;
  return chart("Hit rate over time", series, { value, format: percent, top: () => 1, scale, tone: "read", unknown });
}

export function costChart(series) {
  const scale = (top) => [money(top), money(top / 2), "$0"];
  const unknown = "No request in this period has both usage and a price. Prices can be set in the config.";
  const value = (group) => group.cost_usd;
  return chart("Cost over time", series, { value, format: money, top: roundedUp, scale, tone: "cost", unknown });
}

function roundedUp(highest) {
  const unit = 10 ** Math.floor(Math.log10(highest || 1));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((multiple) => multiple * unit >= highest * 0.999);
}

function chart(title, { period, first, last, groups }, kind) {
  const values = groups.map(kind.value).filter((value) => value != null);
  if (!values.length) return card(title, null, empty(groups.length ? kind.unknown : "No requests in this period."));
  const top = kind.top(Math.max(...values));
  const byStart = new Map(groups.map((group) => [Date.parse(group.key), group]));
  const starts = Array.from({ length: (last - first) / period.width + 1 }, (_, at) => first + at * period.width);
  const columns = starts.map((start) => el("div", { class: "column" }, mark(byStart.get(start), kind, top)));
  const key = `by ${period.by}${values.length < groups.length ? "; hatched is unknown" : ""}`;
  const readout = el("span", { class: "readout", "aria-live": "polite" }, key);
  let pointed = starts.findLastIndex((start) => byStart.has(start));

  function point(at) {
    if (at === undefined) return;
    const group = byStart.get(starts[at]);
    const reading = group ? `${kind.format(kind.value(group))}, ${counted(group.requests, "request")}` : "no requests";
    readout.textContent = `${period.label(starts[at])}: ${reading}`;
    columns[pointed].classList.remove("pointed");
    columns[(pointed = at)].classList.add("pointed");
  }

  columns.forEach((column, at) => column.addEventListener("pointerenter", () => point(at)));
  const attributes = {
    class: "columns",
    tabindex: 0,
    role: "group",
    "aria-label": `${title}. The arrow keys read each ${period.by}.`,
    "data-key": title,
    onfocus: () => point(pointed),
    onkeydown: (event) => point(moved(event, pointed, starts.length)),
  };
  const labels = (name, texts) =>
    el(
      "div",
      { class: name },
      texts.map((text) => el("span", {}, text)),
    );
  const times = labels("times", [first, last].map(period.label));
  const plot = el("div", { class: "chart" }, labels("scale", kind.scale(top)), el("div", attributes, columns), times);
  return card(title, readout, plot);
}

function mark(group, kind, top) {
  if (!group) return null;
  const value = kind.value(group);
  if (value == null) return sized(el("div", { class: "unreported" }), "height", 1);
  // A reported zero keeps a sliver, which tells it from a gap.
  return sized(el("div", { class: kind.tone }), "height", Math.max(value / top, 0.015));
}
