// The conversations that got a block, beside those that were held out.

import { badge, card, el, muted, readout, table } from "./dom.js";
import { UNKNOWN, count, money, percent, rounded, words } from "./format.js";

// A name, a format, and the sign of a difference that speaks for the block.
const MEASURES = {
  hit_rate: ["hit rate", percent, 1],
  cost_usd: ["cost", money, -1],
};

export function holdoutCard({ conversations, measures, note }) {
  const estimate = (side, lacking) => (row) => {
    const { mean, interval } = row[side] ?? {};
    if (mean == null) return lacking;
    return [row.format(mean), interval && el("small", {}, interval.map(row.format).join(" to "))];
  };
  const rows = Object.entries(measures).map(([key, sides]) => {
    const [name, format, good] = MEASURES[key] ?? [words(key), rounded, -1];
    return { name, format, good, ...sides };
  });
  const columns = [
    ["Per conversation", (row) => [row.name, el("small", {}, `${row.good > 0 ? "higher" : "lower"} is better`)]],
    [`With the block (${count(conversations.treated)})`, estimate("treated", UNKNOWN), "figure"],
    [`Held out (${count(conversations.held_out)})`, estimate("held_out", UNKNOWN), "figure"],
    ["Difference", (row) => [estimate("difference", "–")(row), verdict(row)].flat(), "figure"],
  ];
  const reading = note
    ? el("p", { class: "notice" }, `There is ${note}.`)
    : muted("Means, with 95% intervals. A difference is with the block, less held out.");
  const figures = el("div", { class: "holdout" }, table(columns, rows));
  return card("Hold-out", readout("updated when you press Refresh"), figures, reading);
}

function verdict({ difference, good }) {
  if (!difference?.interval) return null;
  const [low, high] = difference.interval;
  if (low <= 0 && high >= 0) return badge("may be chance");
  return difference.mean * good > 0 ? badge("better", "good") : badge("worse", "alarm");
}
