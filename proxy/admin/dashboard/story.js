// What happened in a thread, in order, and how it stands at its end. Each event leads to its step.

import { badge, badges, capped, card, code, el, list, muted, readout } from "./dom.js";
import { count, counted, moment, words } from "./format.js";
import { ALERTS, CAUSES, RULES } from "./meanings.js";

// For each kind of event: its badge, the badge's tone, and a sentence.
const TELLINGS = {
  alert: ({ name }) => [`alert: ${words(name)}`, "alarm", ALERTS.get(name)],
  // An alert also clears when the model gives up, so this is no good news.
  cleared: ({ name }) => [`cleared: ${words(name)}`, ""],
  refused: (event, { refused = [] }) => breach("refused", "alarm", event, refused),
  violation: (event, { violations = [] }) => breach("violation", "warning", event, violations),
  miss: ({ name }) => [`miss: ${words(name)}`, "warning", CAUSES.get(name)],
  error: ({ name }) => [name === "0" ? "no answer" : `status ${name}`, "alarm", "The request failed."],
  failed: () => ["call failed", "warning", "A tool's result was an error."],
  declined: ({ tool }) => [`declined: ${tool}`, "alarm", "The client or its user did not let the call run."],
  check: ({ outcome, command }) => [`check: ${outcome}`, { passed: "good", failed: "alarm" }[outcome], code(command)],
  job: ({ id, command, exit_code: exit }) => [`job: exited ${exit}`, "alarm", code(command ?? id)],
};

const ENDINGS = {
  under_way: () => "A request has had no answer yet",
  failed: () => "The last request failed",
  cut_off: () => "The last reply was cut off",
  called: ({ pending }) => `The model called ${[...new Set(pending)].join(", ")}, and no result has come`,
  answered: () => "The model ended its turn",
};

const hasCrashed = (job) => Boolean(job.exit_code);

function breach(outcome, tone, { name, step }, all) {
  const calls = all.filter((call) => call.step === step && call.rule === name);
  const tools = [...new Set(calls.map(({ tool }) => tool))].join(", ");
  const [{ arguments: given, reason = RULES.get(name) } = {}] = calls;
  return [`${outcome}: ${tools || name}`, tone, [given && code(given), " ", reason, " ", readout(`rule ${name}`)]];
}

export function storyCard({ events, events_total: total, failed_calls: failed, steps }, state, goTo) {
  if (!steps.length) return null;
  const { checks = [], jobs = [], declined = [], files_total: files } = state;
  const row = (event) => {
    const [text, tone, sentence] = TELLINGS[event.kind](event, state);
    const onclick = () => goTo(event.step, event.offset == null ? null : event.offset + 1);
    return el(
      "button",
      { onclick, "data-key": `event ${event.step} ${event.offset} ${text}` },
      el("span", { class: "muted" }, `Step ${event.step}`),
      badge(text, tone),
      el("span", {}, sentence, event.requests > 1 && [" ", readout(`for ${count(event.requests)} requests`)]),
    );
  };
  // Steps begin again after a rewind, so it is the requests that give the order.
  const all = [...events, ...failed].map(atItsCall);
  all.sort((one, other) => one.offset - other.offset);
  const insert = (kind) => (each) =>
    all.splice(all.findLastIndex(({ step }) => step <= each.step) + 1, 0, { ...each, kind });
  checks.forEach(insert("check"));
  jobs.filter(hasCrashed).forEach(insert("job"));
  declined.forEach(insert("declined"));
  return card(
    "What happened",
    files > 0 && readout(`${counted(files, "file")} changed`),
    total > events.length && muted(`The newest ${count(events.length)} of ${count(total)} events.`),
    all.length > 0 && capped("story", list("story", all.map(row), "ol")),
    ending(state, all.length > 0),
  );
}

/** A failure is found in the request after the one whose reply made the call. */
function atItsCall(event) {
  return event.kind === "failed" ? { ...event, step: event.step - 1, offset: event.follows ?? event.offset } : event;
}

function ending(state, hasEvents) {
  const { checks = [], jobs = [], todos = [], errors = [], flows = [], declined = [] } = state;
  const open = todos.filter(({ status }) => ["pending", "in_progress"].includes(status)).length;
  const left = [
    ...checks.filter(({ outcome }) => outcome === "failed").map(({ command }) => `still red: ${command}`),
    ...jobs.filter(hasCrashed).map(({ id, command }) => `job failed: ${command ?? id}`),
    ...errors.map(({ tool, message }) => `${tool} failed: ${message}`),
    ...new Set(declined.map(({ tool }) => `declined: ${tool}`)),
  ].map((text) => badge(text, "alarm"));
  const unfinished = [
    open > 0 && `${counted(open, "item")} of the plan open`,
    ...flows.map(({ name, step, cancelled }) => step && !cancelled && `flow ${name}: open at ${step}`),
  ].flatMap((text) => (text ? [badge(text, "warning")] : []));
  const tone = ["failed", "cut_off"].includes(state.ending) ? "alarm" : "";
  const how = state.ending && el("strong", { class: tone }, ENDINGS[state.ending](state));
  const isCalm = !(hasEvents || tone || left.length || unfinished.length);
  return el(
    "div",
    { class: "ending stack" },
    how && el("p", {}, how, ` · ${moment(state.updated_at)}`),
    isCalm && muted("No alert, refusal, failure or avoidable miss."),
    left.length + unfinished.length > 0 && badges(left, unfinished),
  );
}

/** What `keep_history` has kept. */
export function historyCard({ history = [] }) {
  const said = ({ role, content, calls = [] }) => [
    badge(role),
    el("div", {}, content, calls.map((call) => el("div", {}, code(`${call.name} ${call.arguments}`)))),
  ];
  return history.length > 0 && card("Last messages", null, list("plan", history.map(said), "ol"));
}
