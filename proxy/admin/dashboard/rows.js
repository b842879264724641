// Conversations as the rows of a table.

import { alertKey, troubleBadges } from "./alerts.js";
import { badge, el, link, table } from "./dom.js";
import { count, hitRate, leftOut, moment, money, orZeros, partly } from "./format.js";
import { linkTo, listOf } from "./place.js";

const MAX_VALUES = 5;

export const FIGURES = [
  ["Requests", (row) => count(row.requests), "figure minor"],
  ["Hit rate", (row) => [hitRate(row), partly(row) && el("small", {}, partly(row))], "figure"],
  ["Cost", (row) => cost(orZeros(row)), "figure"],
];

function cost(row) {
  const isPartial = row.cost_usd != null && leftOut(row);
  return isPartial ? [money(row.cost_usd), el("small", { title: leftOut(row) }, "or more")] : money(row.cost_usd);
}

export function labelLinks({ label_values: labels }, place) {
  const linked = (name) => (value) =>
    el("a", { class: "badge", href: linkTo(listOf(place, { label: `${name}:${value}` })) }, `${name}: ${value}`);
  return Object.entries(labels).flatMap(([name, values]) => [
    ...values.slice(0, MAX_VALUES).map(linked(name)),
    values.length > MAX_VALUES && badge(`and ${count(values.length - MAX_VALUES)} more`),
  ]);
}

export function conversationTable(rows, place) {
  const named = (row) => {
    const href = linkTo({ ...place, conversation: row.id, thread: !place.rule && row.alerted_threads[0] });
    return el("div", { class: "named" }, link(href, `open ${row.id}`, row.id), troubleBadges(row));
  };
  const labels = (row) => el("span", { class: "badges" }, labelLinks(row, place));
  const columns = [
    ["Conversation", (row) => el("div", {}, named(row), about(row))],
    rows.some((row) => Object.keys(row.labels).length) && ["Labels", labels, "minor"],
    ["Model", (row) => row.model, "model minor"],
    ...FIGURES.map(([name, cell]) => [name, cell, name === "Cost" ? "figure" : "figure minor"]),
    ["Last request", (row) => (row.updated_at ? moment(row.updated_at) : "none yet"), "figure minor"],
  ];
  const whole = el("small", {}, "Figures cover each conversation's whole life.");
  return [table(columns.filter(Boolean), rows), alertKey(rows.flatMap((row) => row.alerts)), whole];
}

function about({ directory, request }) {
  const text = [directory, request].filter(Boolean).join(" · ");
  return text && el("div", { class: "about muted", title: text }, text);
}
