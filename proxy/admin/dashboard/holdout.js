// The conversations that got a block, beside those that were held out.

import { card, el, muted, table } from "./dom.js";
import { UNKNOWN, count, money, percent, rounded, words } from "./format.js";

const MEASURES = { hit_rate: ["hit rate", percent], cost_usd: ["cost", money] };

export function holdoutCard({ conversations, measures, note }) {
  const estimate = (side, lacking) => (row) => {
    const { mean, interval } = row[side] ?? {};
    if (mean == null) return lacking;
    return [row.format(mean), interval && el("div", { class: "muted" }, interval.map(row.format).join(" to "))];
  };
  const rows = Object.entries(measures).map(([key, sides]) => {
    const [name, format] = MEASURES[key] ?? [words(key), rounded];
    return { name, format, ...sides };
  });
  const columns = [
    ["Per conversation", (row) => row.name],
    [`With the block (${count(conversations.treated)})`, estimate("treated", UNKNOWN), "figure"],
    [`Held out (${count(conversations.held_out)})`, estimate("held_out", UNKNOWN), "figure"],
    ["Difference", estimate("difference", "–"), "figure"],
  ];
  const reading = note
    ? el("p", { class: "notice" }, `There is ${note}.`)
    : muted("Means, with 95% intervals. A difference whose interval holds zero may be chance.");
  return card(
    "Hold-out",
    el("span", { class: "readout" }, "updated when you press Refresh"),
    table(columns, rows),
    reading,
  );
}
