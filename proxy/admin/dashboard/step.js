// One request: its row of cached and uncached tokens, and the block that the model saw.

import { badge, badges, el, empty, figure, muted, sized } from "./dom.js";
import { UNKNOWN, count, exactMoney, moment, words } from "./format.js";
import { missNotice } from "./losses.js";
import { NO_BLOCK } from "./meanings.js";

const PARTS = { read: "cached", written: "written", uncached: "uncached", unreported: "not reported" };
// These lines differ in every block.
const ROUTINE = /^(step \d|this step|runtime:|time:)/;

function split({ input_tokens: input, read_tokens: read, written_tokens: written }) {
  const rest = Math.max(0, input - read - written);
  return read == null ? { written, unreported: rest } : { read, written, uncached: rest };
}

const failed = ({ status }) => status < 200 || status >= 300;

export function legend(steps) {
  const used = Object.entries(PARTS).filter(([part]) => steps.some((step) => split(step.cache)[part]));
  const keys = used.map(([part, name]) => el("span", {}, el("i", { class: part }), name));
  return el("span", { class: "legend" }, keys);
}

export function row(step, longest) {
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
      [...new Set(step.alerts)].filter((kind) => kind !== "violation").map((kind) => badge(words(kind), "alarm")),
      [...new Set(step.refused)].map((rule) => badge(`refused: ${rule}`, "alarm")),
      [...new Set(step.violations)].map((rule) => badge(`violation: ${rule}`, "warning")),
    ),
  ];
}

export function described(step, earlier) {
  const { input_tokens: input, read_tokens: read, written_tokens: written } = step.cache;
  const uncached = input == null || read == null ? null : input - read;
  const tokens = `Input ${count(input)}: cached ${count(read)}, uncached ${count(uncached)}`;
  const rest = `${written ? ` (${count(written)} written)` : ""}. Output ${count(step.output_tokens)}`;
  const how = [moment(step.at), step.model, `${step.mode} mode`];
  if (step.placement) how.push(`${step.placement} placement`);
  if (step.rounds > 1) how.push(`${step.rounds} rounds`);
  return [
    el("h2", {}, `What the model saw at step ${step.step}`),
    muted(how.filter(Boolean).join(" · "), el("br", {}), `${tokens}${rest}. Cost ${exactMoney(step.cost_usd)}.`),
    ...(step.miss ? missNotice(step) : []),
    ...block(step, earlier),
  ];
}

const why = ({ no_block: reason }) => (reason ? (NO_BLOCK.get(reason) ?? `The reason: ${words(reason)}.`) : "");

function block(step, earlier) {
  const last = earlier.findLast((each) => each.block && !failed(each));
  if (step.block) return last ? compared(step.block, last) : [el("pre", {}, step.block)];
  if (!last || step.mode !== "append") return [empty(`No block was added to this request. ${why(step)}`.trim())];
  return [
    el("p", {}, `No fresh block was added. The last one was sent at step ${last.step}:`),
    el("pre", {}, last.block),
  ];
}

/** The block stays exact. Lines that are new are marked in it, and those that went are listed below. */
function compared(text, earlier) {
  const [lines, before] = [text, earlier.block].map((each) => each.split("\n"));
  const isAbsent = (line, others) => !others.includes(line) && !ROUTINE.test(line);
  const marked = lines.flatMap((line, at) => [at > 0 && "\n", isAbsent(line, before) ? el("ins", {}, line) : line]);
  const gone = before.filter((line) => isAbsent(line, lines)).map((line) => el("del", {}, line));
  const hasNews = lines.some((line) => isAbsent(line, before));
  return [
    el("pre", {}, marked),
    hasNews && muted(`Marked: new since step ${earlier.step}.`),
    gone.length > 0 && el("div", { class: "gone" }, muted(`Gone since step ${earlier.step}:`), gone),
    !hasNews && !gone.length && muted(`Nothing is new since step ${earlier.step}.`),
  ];
}
