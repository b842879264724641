// A period's cost by tenant, model or label, on the page and as CSV.

import { download } from "./api.js";
import { button, capped, card, el, empty, link, muted, table } from "./dom.js";
import { count } from "./format.js";
import { linkTo, listOf } from "./place.js";
import { FIGURES } from "./rows.js";

const MAX_ROWS = 100;
const BY_LABEL = "label:";
const NOT_VALUES = ["(none)", "(other)"];

export const isByLabel = (by) => by.startsWith(BY_LABEL);
export const groupings = (labels) => ["tenant", "model", ...labels.map((name) => BY_LABEL + name)];
const nameOf = (by) => by.replace(BY_LABEL, "");

/** `query` is the one that gave `groups`. */
export function breakdownCard({ query, groups, labels }, place, choose) {
  const tab = (by) =>
    el("button", { "aria-current": by === query.by, "data-key": `by ${by}`, onclick: () => choose(by) }, nameOf(by));
  const dearest = groups.toSorted((one, other) => other.cost_usd - one.cost_usd).slice(0, MAX_ROWS);
  const columns = [[nameOf(query.by), ({ key }) => linked(key, query.by, place)], ...FIGURES];
  const note = muted(
    groups.length > MAX_ROWS && `The dearest ${MAX_ROWS} of ${count(groups.length)}; the CSV has all. `,
    isByLabel(query.by) && "Updated when you press Refresh.",
    !labels.length && "For cost by user or app, set labels in the config.",
  );
  const save = () => {
    const period = [query.since, query.until].filter(Boolean).join("-to-");
    const name = `agentbar-${query.tenant ?? "all"}-by-${nameOf(query.by)}-${period}.csv`;
    download("stats", { ...query, format: "csv" }, name).catch((error) => note.replaceChildren(error.message));
  };
  return card(
    "Cost by",
    el("div", { class: "tabs" }, groupings(labels).map(tab)),
    groups.length ? capped(`groups ${query.by}`, table(columns, dearest)) : empty("No requests in this period."),
    el("div", { class: "heading" }, note, button("Download CSV", save)),
  );
}

function linked(key, by, place) {
  if (by === "tenant") return link(linkTo({ ...place, tenant: key }), `tenant ${key}`, key);
  if (!isByLabel(by) || NOT_VALUES.includes(key)) return key;
  return link(linkTo(listOf(place, { label: `${nameOf(by)}:${key}` })), `value ${key}`, key);
}
