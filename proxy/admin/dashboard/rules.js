// What guards refused, and how much of a budget is spent.

import { badge, capped, card, code, el, link, muted, sized, table } from "./dom.js";
import { count, moment, money } from "./format.js";
import { RULES } from "./meanings.js";
import { linkTo, listOf } from "./place.js";

/** A period's calls by rule. */
export function rulesCard({ refused, violations }, place) {
  const named = (rule) => link(linkTo(listOf(place, { rule })), `rule ${rule}`, code(rule));
  const columns = [
    ["Rule", (rule) => el("div", {}, named(rule), el("small", {}, RULES.get(rule)))],
    ["Refused", (rule) => count(refused[rule] ?? 0), "figure"],
    ["Violations", (rule) => count(violations[rule] ?? 0), "figure"],
  ];
  const rules = Object.keys({ ...refused, ...violations });
  const meaning = muted("A refused call never reached the app. A violation did, since its rule is not enforced.");
  return rules.length > 0 && card("Rules", null, table(columns, rules), meaning);
}

/** A thread's calls, one by one. */
export function breachesCard({ refused = [], violations = [] }) {
  const rows = [...refused.map((call) => ({ ...call, isRefused: true })), ...violations];
  const call = ({ tool, arguments: given, rule, reason, isRefused }) => [
    el("div", { class: "named" }, isRefused ? badge("refused", "alarm") : badge("violation", "warning"), rule),
    code(given ? `${tool} ${given}` : tool),
    reason && muted(reason),
  ];
  const columns = [
    ["Call", (row) => el("div", {}, call(row))],
    ["Step", ({ step }) => count(step), "figure"],
  ];
  rows.sort((one, other) => other.step - one.step);
  return rows.length > 0 && card("Rules", null, capped("breaches", table(columns, rows)));
}

function meter(name, used, allowed, format = money) {
  if (allowed == null) return null;
  const filled = el("span", { class: used < allowed ? "cost" : "used-up" });
  return [
    el("div", { class: "heading" }, name, el("span", {}, `${format(used)} of ${format(allowed)}`)),
    el("div", { class: "bar meter" }, sized(filled, "width", Math.min(1, used / allowed))),
  ];
}

/** A conversation's. */
export function budgetCard({ budget, spent }) {
  if (!budget || !spent) return null;
  const steps = meter("Steps", spent.steps, budget.steps, count);
  return card("Budget", null, steps, meter("Dollars", spent.usd, budget.usd));
}

/** A tenant's, each in its own period and not the page's. */
export function budgetsCard(budgets) {
  const meters = ({ usd, period, per, until, spent_usd, values, values_total }) => {
    const others = values_total - values.length;
    const name = period === "day" ? "Today" : `This ${period}`;
    return el(
      "div",
      { class: "stack" },
      !values.length && meter(per ? `${name}, each ${per}` : name, spent_usd, usd),
      ...values.map(({ value, spent_usd }) => meter(`${name}, ${per} ${value ?? "(erased)"}`, spent_usd, usd)),
      el("small", {}, others > 0 && `And ${count(others)} more. `, `Starts again ${moment(until)}.`),
    );
  };
  return budgets.length > 0 && card("Budgets", null, budgets.map(meters));
}
