// The periods that can be chosen. Days and months are UTC's, as in the API.

import { day, moment, timeOfDay } from "./format.js";

const BY_MINUTE = { by: "minute", width: 60_000, label: timeOfDay };
const BY_HOUR = { by: "hour", width: 3_600_000, label: moment };
const BY_DAY = { by: "day", width: 86_400_000, label: day };

function monthStart(back) {
  const now = new Date();
  return new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back)).toISOString().slice(0, 10);
}

const lastMonth = () => ({ since: monthStart(1), until: monthStart(0) });

/** The list's parameters for the conversations that had a request in a period, though they may have gone on since. */
export function activeIn(period) {
  const { since, until } = PERIODS.get(period).range();
  return until ? { month: since.slice(0, 7) } : { since };
}

/** `range` gives the API's parameters. A column is `width` milliseconds wide, and `columns` follow the first. */
export const PERIODS = new Map([
  ["1h", { name: "Last hour", range: () => ({ since: "1h" }), columns: 60, ...BY_MINUTE }],
  ["24h", { name: "Last 24 hours", range: () => ({ since: "24h" }), columns: 24, ...BY_HOUR }],
  ["7d", { name: "Last 7 days", range: () => ({ since: "7d" }), columns: 7, ...BY_DAY }],
  ["30d", { name: "Last 30 days", range: () => ({ since: "30d" }), columns: 30, ...BY_DAY }],
  ["month", { name: "This month (UTC)", range: () => ({ since: monthStart(0) }), ...BY_DAY }],
  ["last-month", { name: "Last month (UTC)", range: lastMonth, ...BY_DAY }],
  ["all", { name: "All time", range: () => ({ since: "1970-01-01" }), ...BY_DAY }],
]);

/** When the first and the last column of a chart begin. */
export function extent({ width, columns }, { since, until, groups }) {
  const floor = (time) => Math.floor(time / width) * width;
  const starts = groups.map((group) => Date.parse(group.key));
  const first = floor(Date.parse(since) || Math.min(...starts));
  const end = until ? Date.parse(until) - 1 : columns ? first + columns * width : Date.now();
  return { first, last: Math.max(floor(end), ...starts) };
}
