// What cache misses lost and what would cure them; what the blocks cost, and what repair and pruning saved.

import { card, code, el, empty, figure, link, list, muted, readout, sized, table } from "./dom.js";
import { count, counted, money, words } from "./format.js";
import { CAUSES } from "./meanings.js";
import { linkTo, listOf } from "./place.js";

export function lossesCard({ losses, misses, requests, cache }, place) {
  // A miss of what could not have been cached loses nothing, and comes last.
  const causes = Object.keys({ ...losses, ...misses });
  const most = Math.max(...Object.values(losses).map(({ tokens }) => tokens));
  const row = (cause) => {
    const name = link(linkTo(listOf(place, { cause })), `cause ${cause}`, words(cause));
    const loss = losses[cause];
    return [
      el("div", {}, name, " ", readout(counted(misses[cause], "request")), el("small", {}, CAUSES.get(cause))),
      loss ? amount(loss, most) : el("div", { class: "figure muted" }, "no loss"),
      ...Object.entries(loss?.cures ?? {}).map(([line, part]) => cure(line, part.tokens < loss.tokens && part)),
      loss?.note && el("small", { class: "cure" }, `${loss.note[0].toUpperCase()}${loss.note.slice(1)}.`),
    ];
  };
  const isUnknown = requests > 0 && cache.read_tokens == null;
  const none = isUnknown ? "Unknown: no provider reported cache reads." : "No misses in this period.";
  return card("Lost to cache misses", null, causes.length ? list("causes", causes.map(row)) : empty(none));
}

function amount({ usd, tokens }, most) {
  const bar = sized(el("span", { class: "bar written" }), "width", tokens / most);
  const dollars = el("strong", {}, figure(money(usd)));
  return el("div", { class: "figure" }, dollars, el("small", {}, counted(tokens, "token")), bar);
}

function cure(line, part) {
  const share = part && readout(`for ${counted(part.tokens, "token")}`);
  return el("div", { class: "cure" }, readout("Cure"), code(line), share);
}

export function estimatesCard({ estimates: { blocks, saved } }) {
  const rows = [
    ["Status blocks cost", blocks],
    ["Repair saved", saved.repair],
    ["Pruning saved", saved.prune],
  ];
  const columns = [
    ["Estimate", ([name]) => name],
    ["Tokens", ([, { tokens }]) => count(tokens), "figure"],
    ["Dollars", ([, { tokens, usd }]) => (tokens ? money(usd) : "–"), "figure"],
  ];
  const caveat = muted("These are estimates. They leave out what the model does differently.");
  return card("What agentbar cost and saved", null, table(columns, rows), caveat);
}

export function missNotice({ miss: { cause, place, hint, tokens, cure: line }, lost_usd: usd }) {
  const what = el("strong", {}, `Cache miss: ${words(cause)}${place ? ` (${place})` : ""}. `);
  const why = hint ? `${hint[0].toUpperCase()}${hint.slice(1)}.` : CAUSES.get(cause);
  const lost = tokens > 0 && ` It lost ${counted(tokens, "token")}${usd == null ? "" : `, or ${money(usd)}`}.`;
  return [el("p", { class: "notice" }, what, why, lost), line && cure(line)];
}
