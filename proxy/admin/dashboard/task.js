// A thread's plan, flows, tools and slots.

import { badge, card, code, el, empty, list, muted, readout, table } from "./dom.js";
import { count, words } from "./format.js";

/** A card with nothing to show is left out, but for the tools. */
export function taskCards({ todos = [], flows = [], slots = {}, tools = {}, pending }) {
  return [
    todos.length > 0 && planCard(todos),
    flows.length > 0 && flowsCard(flows),
    toolsCard(tools, pending),
    Object.keys(slots).length > 0 && slotsCard(slots),
  ];
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function planCard(todos) {
  const item = ({ status, content }) => [badge(words(status), status), el("span", {}, content)];
  const done = todos.filter(({ status }) => status === "completed").length;
  return card("Plan", readout(`${done} of ${todos.length} done`), list("plan", todos.map(item), "ol"));
}

function flowsCard(flows) {
  const standing = ({ cancelled, step, missing }) => {
    if (cancelled) return badge("cancelled");
    if (!step) return badge("complete", "good");
    return [badge(`at ${step}`, "in_progress"), missing.length > 0 && el("small", {}, `needs ${missing.join(", ")}`)];
  };
  const columns = [
    ["Flow", ({ name }) => code(name)],
    ["For", ({ key }) => (key == null ? "–" : asText(key))],
    ["Stands", standing],
  ];
  return card("Flows", null, table(columns, flows));
}

function toolsCard(tools, pending) {
  const columns = [
    ["Tool", ([name]) => code(name)],
    ["Calls", ([, tally]) => count(tally.calls), "figure"],
    ["Failed", ([, tally]) => count(tally.failures), "figure"],
  ];
  const rows = Object.entries(tools);
  const waiting = pending.length > 0 && muted(`Waiting for ${pending.join(", ")}.`);
  return card("Tools", null, rows.length ? table(columns, rows) : empty("No calls yet."), waiting);
}

function slotsCard(slots) {
  const columns = [
    ["Slot", ([name]) => code(name)],
    ["Value", ([, { value }]) => asText(value)],
    ["Source", ([, { source }]) => source],
  ];
  return card("Slots", null, table(columns, Object.entries(slots)));
}
