// Conversations as the rows of a table.

import { alertBadge, alertKey } from "./alerts.js";
import { el, link, table } from "./dom.js";
import { count, leftOut, moment, money, percent } from "./format.js";
import { linkTo, listOf } from "./place.js";

export const FIGURES = [
  ["Requests", (row) => count(row.requests), "figure minor"],
  ["Hit rate", (row) => percent(row.cache.hit_rate), "figure"],
  ["Cost", cost, "figure"],
];

function cost(row) {
  const isPartial = row.cost_usd != null && leftOut(row);
  return isPartial ? [money(row.cost_usd), el("small", { title: leftOut(row) }, "or more")] : money(row.cost_usd);
}

export function labelLinks(labels, place) {
  return Object.entries(labels).map(([name, value]) =>
    el("a", { class: "badge", href: linkTo(listOf(place, { label: `${name}:${value}` })) }, `${name}: ${value}`),
  );
}

export function conversationTable(rows, place) {
  const named = ({ id, alerts, alerted_threads: [thread] }) => {
    const name = link(linkTo({ ...place, conversation: id, thread }), `open ${id}`, id);
    return el("div", { class: "named" }, name, alerts.map(alertBadge));
  };
  const labels = (row) => el("span", { class: "badges" }, labelLinks(row.labels, place));
  const columns = [
    ["Conversation", (row) => el("div", {}, named(row), about(row))],
    rows.some((row) => Object.keys(row.labels).length) && ["Labels", labels, "minor"],
    ["Model", (row) => row.model, "model minor"],
    ...FIGURES.map(([name, cell]) => [name, cell, name === "Cost" ? "figure" : "figure minor"]),
    ["Last request", (row) => (row.updated_at ? moment(row.updated_at) : "none yet"), "figure minor"],
  ];
  return [table(columns.filter(Boolean), rows), alertKey(rows.flatMap((row) => row.alerts))];
}

function about({ directory, request }) {
  const text = [directory, request].filter(Boolean).join(" · ");
  return text && el("div", { class: "about muted", title: text }, text);
}
