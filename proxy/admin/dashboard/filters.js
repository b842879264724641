// The list's filters. Applying them changes the address.

import { el, link } from "./dom.js";
import { words } from "./format.js";
import { CAUSES } from "./meanings.js";
import { go, linkTo, listOf } from "./place.js";

export const FILTERS = ["q", "label", "rule", "cause", "alert"];

export function filterForm(place, labels) {
  const [, labelName, labelValue] = place.label?.match(/^([^:]*):(.*)$/s) ?? [];
  const submit = () => form.requestSubmit();
  const field = (tag, name, attributes, ...options) =>
    el(tag, { "aria-label": name, "data-key": name, ...attributes }, ...options);
  const text = (name, value) => field("input", name, { type: "search", placeholder: name, value });
  // What the address names is offered too, even if it is no longer kept.
  const options = (values, chosen, nameOf) =>
    [...new Set([...values, chosen])]
      .filter(Boolean)
      .map((value) => new Option(nameOf(value), value, false, value === chosen));

  const part = text("Part of an id", place.q);
  const name = field("select", "Label", {}, options(labels, labelName, String));
  const value = text("Label's value", labelValue);
  const causes = options(CAUSES.keys(), place.cause, (each) => `Missed: ${words(each)}`);
  const cause = field("select", "Cause of a miss", { onchange: submit }, new Option("Any cause, or none", ""), causes);
  const rule = text("Rule that was broken", place.rule);
  const alert = field("input", "Open alerts", { type: "checkbox", checked: place.alert && "", onchange: submit });

  function onsubmit(event) {
    event.preventDefault();
    const label = value.value.trim() && `${name.value}:${value.value.trim()}`;
    const typed = { q: part.value.trim(), rule: rule.value.trim(), label };
    go(listOf(place, { ...typed, cause: cause.value, alert: alert.checked && "open" }));
  }

  const form = el(
    "form",
    { class: "card filters", role: "search", onsubmit },
    el("h1", { class: "unseen" }, `Conversations of tenant ${place.tenant}`),
    part,
    name.length > 0 && el("div", { class: "field" }, name, value),
    rule,
    cause,
    el("label", {}, alert, " Open alerts"),
    el("button", { class: "primary", "data-key": "search" }, "Search"),
    FILTERS.some((name) => place[name]) && link(linkTo(listOf(place)), "clear", "Clear"),
  );
  return form;
}
