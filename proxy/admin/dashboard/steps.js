// Each request's cached and uncached tokens, and for the chosen one the block that the model saw.

import { badge, badges, card, el, empty, figure, moved, muted, present, sized } from "./dom.js";
import { UNKNOWN, count, moment, money, words } from "./format.js";
import { missNotice } from "./misses.js";

const PARTS = { read: "cached", written: "written", uncached: "uncached", unreported: "not reported" };

/** `choice.number` counts from the thread's first request. Until one is chosen, the newest is shown. */
export function stepCards(steps, total, choice) {
  if (!steps.length) return [card("Steps", null, empty("No request has ended yet."))];
  const skipped = total - steps.length;
  const longest = Math.max(1, ...steps.map((step) => step.cache.input_tokens ?? 0));
  const detail = el("section", { class: "card", "aria-label": "Chosen step" });
  const buttons = steps.map((step, at) => {
    const onkeydown = (event) => choose(moved(event, at, steps.length));
    return el(
      "button",
      { "data-key": `step ${skipped + at}`, onclick: () => choose(at), onkeydown },
      row(step, longest),
    );
  });

  function show(chosen) {
    buttons.forEach((button, at) => {
      button.setAttribute("aria-current", at === chosen);
      button.tabIndex = at === chosen ? 0 : -1;
    });
    detail.replaceChildren(...present(described(steps[chosen], steps.slice(0, chosen))));
  }

  function choose(at) {
    if (at === undefined) return;
    choice.number = skipped + at;
    show(at);
    buttons[at].focus();
  }

  show(steps[choice.number - skipped] ? choice.number - skipped : steps.length - 1);
  const used = Object.entries(PARTS).filter(([part]) => steps.some((step) => split(step.cache)[part]));
  const legend = used.map(([part, name]) => el("span", {}, el("i", { class: part }), name));
  const list = el(
    "ol",
    { class: "steps" },
    buttons.map((button) => el("li", {}, button)),
  );
  const cut = skipped > 0 && muted(`The newest ${count(steps.length)} of ${count(total)} requests.`);
  return [card("Steps", el("span", { class: "legend" }, legend), list, cut), detail];
}

function split({ input_tokens: input, read_tokens: read, written_tokens: written }) {
  const rest = Math.max(0, input - read - written);
  return read == null ? { written, unreported: rest } : { read, written, uncached: rest };
}

const failed = ({ status }) => status < 200 || status >= 300;

function row(step, longest) {
  const { input_tokens: input, read_tokens: read } = step.cache;
  const parts = Object.entries(split(step.cache)).filter(([, tokens]) => tokens);
  const bar = parts.map(([part, tokens]) => sized(el("span", { class: part }), "width", tokens / longest));
  return [
    el("span", { class: "muted" }, el("span", { class: "unseen" }, "Step "), step.step),
    el("span", { class: "bar" }, bar),
    el("span", { class: "figure" }, input == null ? figure(UNKNOWN) : [figure(count(read)), ` of ${count(input)}`]),
    badges(
      failed(step) && badge(step.status ? `status ${step.status}` : "no answer", "alarm"),
      step.miss && badge(`miss: ${words(step.miss.cause)}`, step.miss.cause === "first_request" ? "" : "warning"),
      [...new Set(step.alerts)].map((kind) => badge(kind, "alarm")),
    ),
  ];
}

function described(step, earlier) {
  const { input_tokens: input, read_tokens: read, written_tokens: written } = step.cache;
  const uncached = input == null || read == null ? null : input - read;
  const tokens = `Input ${count(input)}: cached ${count(read)}, uncached ${count(uncached)}`;
  const rest = `${written ? ` (${count(written)} written)` : ""}. Output ${count(step.output_tokens)}`;
  const how = [moment(step.at), step.model, `${step.mode} mode`];
  if (step.placement) how.push(`${step.placement} placement`);
  if (step.rounds > 1) how.push(`${step.rounds} rounds`);
  return [
    el("h2", {}, `What the model saw at step ${step.step}`),
    muted(how.filter(Boolean).join(" · "), el("br", {}), `${tokens}${rest}. Cost ${money(step.cost_usd)}.`),
    step.miss && missNotice(step.miss),
    ...block(step, earlier),
  ];
}

function block(step, earlier) {
  if (step.block) return [el("pre", {}, step.block)];
  const last = step.mode === "append" && earlier.findLast((each) => each.block && !failed(each));
  if (!last) return [empty("No block was added to this request.")];
  return [
    el("p", {}, `No fresh block was added. The last one was sent at step ${last.step}:`),
    el("pre", {}, last.block),
  ];
}
