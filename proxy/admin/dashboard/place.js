// What is being looked at. It lives in the address, so that Back, reloading and links all work.

import { queryOf } from "./api.js";
import { day, moment, timeOfDay } from "./format.js";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

/** A period is drawn as `columns` whole columns and the one under way, each `width` milliseconds wide. */
export const PERIODS = new Map([
  ["1h", { name: "Last hour", by: "minute", width: MINUTE, columns: 60, label: timeOfDay }],
  ["24h", { name: "Last 24 hours", by: "hour", width: HOUR, columns: 24, label: moment }],
  ["7d", { name: "Last 7 days", by: "day", width: DAY, columns: 7, label: day }],
  ["30d", { name: "Last 30 days", by: "day", width: DAY, columns: 30, label: day }],
]);

export function currentPlace(tenants) {
  const { tenant, period, conversation, thread } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return {
    tenant: tenant || (tenants.includes("default") ? "default" : tenants[0]),
    period: PERIODS.has(period) ? period : "24h",
    conversation,
    thread,
  };
}

export const linkTo = (place) => `#${queryOf(place)}`;
export const overviewOf = ({ tenant, period }) => ({ tenant, period });

export function go(place) {
  location.hash = linkTo(place);
}
