// Why the cache missed.

import { card, el, empty, sized } from "./dom.js";
import { count, words } from "./format.js";

const MEANINGS = new Map([
  ["first_request", "Nothing was cached yet. This is expected."],
  ["expired", "The thread sat idle for longer than the cache lasts."],
  ["model_changed", "Each model has a cache of its own."],
  ["tools_changed", "A tool was added, removed, edited or moved."],
  ["system_changed", "Often a clock or an id in the system prompt."],
  ["history_changed", "Earlier messages were edited, trimmed or compacted."],
  ["status_block", 'The status block was the cause. Set mode = "append".'],
  ["too_short", "The prompt is below the provider's minimum."],
  ["no_marker", 'No cache_control was sent. Set cache_markers = "add".'],
  ["unknown", "Nothing visible changed; perhaps an eviction."],
]);

export function missesCard({ misses, requests, cache }) {
  const causes = Object.entries(misses);
  const most = Math.max(...Object.values(misses));
  const row = ([cause, number]) => [
    el("span", {}, words(cause), el("small", {}, MEANINGS.get(cause))),
    sized(el("span", { class: `bar ${cause === "first_request" ? "uncached" : "written"}` }), "width", number / most),
    el("span", { class: "figure" }, count(number)),
  ];
  const isUnknown = requests > 0 && cache.read_tokens == null;
  const none = isUnknown ? "Unknown: no provider reported cache reads." : "No misses in this period.";
  const list = el(
    "ul",
    { class: "causes" },
    causes.map((each) => el("li", {}, row(each))),
  );
  return card("Causes of misses", null, causes.length ? list : empty(none));
}

export function missNotice({ cause, place, hint }) {
  const what = el("strong", {}, `Cache miss: ${words(cause)}${place ? ` (${place})` : ""}. `);
  return el("p", { class: "notice" }, what, hint ? `${hint[0].toUpperCase()}${hint.slice(1)}.` : MEANINGS.get(cause));
}
