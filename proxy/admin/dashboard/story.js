// What happened in a thread, in order. Each event leads to its step.

import { badge, capped, card, el, list, muted, readout } from "./dom.js";
import { count, counted, words } from "./format.js";
import { ALERTS, CAUSES, RULES } from "./meanings.js";

// For each kind of event: its badge, the badge's tone, and a sentence.
const TELLINGS = {
  alert: ({ name }) => [`alert: ${words(name)}`, "alarm", ALERTS.get(name)],
  cleared: ({ name }) => [`cleared: ${words(name)}`, "good"],
  refused: ({ name, tools }) => [`refused: ${tools || name}`, "alarm", RULES.get(name)],
  violation: ({ name, tools }) => [`violation: ${tools || name}`, "warning", RULES.get(name)],
  miss: ({ name }) => [`miss: ${words(name)}`, "warning", CAUSES.get(name)],
  error: ({ name }) => [name === "0" ? "no answer" : `status ${name}`, "alarm", "The request failed."],
  check: ({ outcome, command }) => [`check: ${outcome}`, { passed: "good", failed: "alarm" }[outcome], command],
};

export function storyCard({ events, events_total: total, steps }, state, goTo) {
  if (!steps.length) return null;
  const { checks = [], refused = [], violations = [], files_total: files } = state;
  const row = (event) => {
    const breaches = event.kind === "refused" ? refused : violations;
    const calls = breaches.filter(({ step, rule }) => step === event.step && rule === event.name);
    const tools = [...new Set(calls.map(({ tool }) => tool))].join(", ");
    const [text, tone, sentence] = TELLINGS[event.kind]({ ...event, tools });
    const onclick = () => goTo(event.step, event.offset == null ? null : event.offset + 1);
    return el(
      "button",
      { onclick, "data-key": `event ${event.step} ${text}` },
      el("span", { class: "muted" }, `Step ${event.step}`),
      badge(text, tone),
      el("span", {}, sentence, event.requests > 1 && [" ", readout(`for ${count(event.requests)} requests`)]),
    );
  };
  const all = [...events.map(atItsCall), ...checks.map((check) => ({ ...check, kind: "check" }))];
  const rows = all.sort((one, other) => one.step - other.step).map(row);
  return card(
    "What happened",
    files > 0 && readout(`${counted(files, "file")} changed`),
    total > events.length && muted(`The newest ${count(events.length)} of ${count(total)} events.`),
    rows.length ? capped("story", list("story", rows, "ol")) : muted("No alert, refusal, failure or avoidable miss."),
  );
}

/** A violation is found in the request after the one whose reply made the call. */
function atItsCall(event) {
  return event.kind === "violation" ? { ...event, step: event.step - 1, offset: null } : event;
}
