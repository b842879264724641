// Alerts as badges, and what each kind means.

import { badge, el, list } from "./dom.js";
import { words } from "./format.js";
import { ALERTS } from "./meanings.js";

export function alertBadge({ kind, tool, count }) {
  return badge(`${words(kind)}${tool ? `: ${tool}` : ""}${count ? ` ×${count}` : ""}`, "alarm");
}

/** Of a conversation or a thread: its alerts, and the rules that it has met. */
export function troubleBadges({ alerts, refused, violations }) {
  const byRule = (calls, outcome, tone) =>
    Object.entries(calls).map(([rule, times]) => badge(`${outcome}: ${rule}${times > 1 ? ` ×${times}` : ""}`, tone));
  // A violation's alert would tell it twice.
  const others = alerts.filter(({ kind, rule }) => kind !== "violation" || !violations[rule]).map(alertBadge);
  return [...others, ...byRule(refused, "refused", "alarm"), ...byRule(violations, "violation", "warning")];
}

/** In words and not as a tooltip, which a phone cannot show. */
export function alertKey(alerts) {
  const kinds = [...new Set(alerts.map(({ kind }) => kind))].filter((kind) => ALERTS.has(kind));
  const explained = kinds.map((kind) => [el("strong", {}, `${words(kind)}: `), ALERTS.get(kind)]);
  return kinds.length > 0 && list("key", explained);
}
