// A period's cost by tenant, model or label, on the page and as CSV.

import { download, get } from "./api.js";
import { button, capped, card, el, empty, link, muted, table } from "./dom.js";
import { count } from "./format.js";
import { linkTo, listOf } from "./place.js";
import { FIGURES } from "./rows.js";

const MAX_ROWS = 100;
const BY_LABEL = "label:";
const NOT_VALUES = ["(none)", "(other)"];

const isByLabel = (by) => by.startsWith(BY_LABEL);
export const groupings = (labels) => ["model", ...labels.map((name) => BY_LABEL + name)];
const nameOf = (by) => by.replace(BY_LABEL, "");

export async function loadBreakdown(query) {
  const stats = await get("stats", { ...query, holdout: "off" });
  // These hold the period's start, which moves with every load and is no reason to draw again.
  delete stats.since;
  for (const each of [stats, ...stats.groups]) for (const loss of Object.values(each.losses)) delete loss.conversations;
  return { ...stats, query };
}

/** `query` is the one that gave `groups`. Without `labels` there is no other grouping to choose. */
export function breakdownCard({ query, groups, labels }, place, choose) {
  const tab = (by) =>
    el("button", { "aria-current": by === query.by, "data-key": `by ${by}`, onclick: () => choose(by) }, nameOf(by));
  const dearest = groups.toSorted((one, other) => other.cost_usd - one.cost_usd).slice(0, MAX_ROWS);
  const columns = [[nameOf(query.by), ({ key }) => linked(key, query.by, place)], ...FIGURES];
  const note = muted(
    groups.length > MAX_ROWS && `The dearest ${MAX_ROWS} of ${count(groups.length)}; the CSV has all. `,
    labels?.length === 0 && "For cost by user or app, set labels in the config.",
  );
  const save = () => {
    const period = [query.since, query.until].filter(Boolean).join("-to-");
    const name = `agentbar-${query.tenant ?? "all"}-by-${nameOf(query.by)}-${period}.csv`;
    download("stats", { ...query, format: "csv" }, name).catch((error) => note.replaceChildren(error.message));
  };
  return card(
    labels ? "Cost by" : `Cost by ${query.by}`,
    labels && el("div", { class: "tabs" }, groupings(labels).map(tab)),
    groups.length ? capped(`groups ${query.by}`, table(columns, dearest)) : empty("No requests in this period."),
    el("div", { class: "heading" }, note, button("Download CSV", save)),
  );
}

function linked(key, by, place) {
  if (by === "tenant") return link(linkTo({ tenant: key, period: place.period }), `tenant ${key}`, key);
  if (!isByLabel(by) || NOT_VALUES.includes(key)) return key;
  return link(linkTo(listOf(place, { label: `${nameOf(by)}:${key}` })), `value ${key}`, key);
}
