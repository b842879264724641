// One thread of a conversation: its steps, its plan and what else is tracked.

import { get } from "./api.js";
import { alertBadge, badge, badges, card, el, empty, muted, pair, table, tiles } from "./dom.js";
import { compact, count, counted, moment, money, percent, words } from "./format.js";
import { go, linkTo, overviewOf } from "./place.js";
import { stepCards } from "./steps.js";
import { workCards } from "./work.js";

const MAX_STEPS = 500;

export class Conversation {
  // Shared with the list of steps, so that a choice outlasts a refresh.
  #choice = {};

  constructor(place) {
    this.place = place;
  }

  async load() {
    const { tenant, thread, conversation } = this.place;
    const path = `conversations/${encodeURIComponent(conversation)}`;
    const [state, { steps, total }] = await Promise.all([
      get(path, { tenant, thread }),
      get(`${path}/steps`, { tenant, thread, limit: MAX_STEPS }),
    ]);
    return { state, steps, total };
  }

  draw({ state, steps, total }) {
    const misses = Object.values(state.misses).reduce((sum, number) => sum + number, 0);
    const missed = state.cache.hit_rate == null ? "no reads reported" : `${counted(misses, "request")} missed`;
    return [
      el("p", {}, el("a", { href: linkTo(overviewOf(this.place)), "data-key": "back" }, "← Overview")),
      el("div", { class: "heading" }, el("h1", {}, state.id), this.#threads(state)),
      state.goal && el("p", {}, el("span", { class: "muted" }, "Goal: "), state.goal),
      state.alerts.length > 0 && badges(state.alerts.map(alertBadge)),
      tiles(
        ["Hit rate", percent(state.cache.hit_rate), missed],
        ["Cost", money(state.cost_usd), state.model],
        ["Input tokens", compact(state.cache.input_tokens), `over ${counted(state.requests, "request")}`],
        ["Next step", count(state.step), state.updated_at && `last request ${moment(state.updated_at)}`],
      ),
      pair(stepCards(steps, total, this.#choice)),
      pair(planCard(state), toolsCard(state), slotsCard(state), ...workCards(state)),
    ];
  }

  #threads({ threads, thread }) {
    if (threads.length < 2) return null;
    const onchange = ({ target }) => go({ ...this.place, thread: target.value });
    const options = threads.map((id) => new Option(id, id, false, id === thread));
    return el("label", { class: "muted" }, "Thread ", el("select", { onchange, "data-key": "thread" }, options));
  }
}

function planCard({ todos = [], flow }) {
  const item = ({ status, content }) => el("li", {}, badge(words(status), status), el("span", {}, content));
  const done = todos.filter(({ status }) => status === "completed").length;
  const needs = flow?.missing.length ? `, which needs ${flow.missing.join(", ")}` : "";
  return card(
    "Plan",
    todos.length > 0 && el("span", { class: "readout" }, `${done} of ${todos.length} done`),
    flow && el("p", {}, `Flow ${flow.name}: ${flow.step ? `at ${flow.step}${needs}` : flow.cancelled ? "cancelled" : "complete"}.`),
    todos.length ? el("ol", { class: "plan" }, todos.map(item)) : !flow && empty("This thread has no plan."),
  );
}

function toolsCard({ tools = {}, pending }) {
  const columns = [
    ["Tool", ([name]) => el("code", {}, name)],
    ["Calls", ([, tally]) => count(tally.calls), "figure"],
    ["Failed", ([, tally]) => count(tally.failures), "figure"],
  ];
  const rows = Object.entries(tools);
  const waiting = pending.length > 0 && muted(`Waiting for ${pending.join(", ")}.`);
  return card("Tools", null, rows.length ? table(columns, rows) : empty("No calls yet."), waiting);
}

function slotsCard({ slots = {} }) {
  const columns = [
    ["Slot", ([name]) => el("code", {}, name)],
    ["Value", ([, { value }]) => (typeof value === "string" ? value : JSON.stringify(value))],
    ["Source", ([, { source }]) => source],
  ];
  const rows = Object.entries(slots);
  return rows.length > 0 && card("Slots", null, table(columns, rows));
}
