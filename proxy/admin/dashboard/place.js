// What is being looked at. It lives in the address, so that Back, reloading and links all work.

import { queryOf } from "./api.js";
import { PERIODS } from "./periods.js";

export function currentPlace(tenants) {
  const given = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return {
    ...given,
    tenant: given.tenant || (tenants.includes("default") ? "default" : tenants[0]),
    period: PERIODS.has(given.period) ? given.period : "24h",
  };
}

export const linkTo = (place) => `#${queryOf(place)}`;
export const overviewOf = ({ tenant, period }) => ({ tenant, period });
export const listOf = (place, filters) => ({ ...overviewOf(place), page: "list", ...filters });
export const approvalsOf = (place) => ({ ...overviewOf(place), page: "approvals" });

/** The page from which a conversation was opened, with its filters. */
export const outside = ({ conversation, thread, step, request, ...rest }) => rest;

export function go(place) {
  location.hash = linkTo(place);
}

/** For a choice within a page, which a link should hold and Back should not retrace. */
export function amend(place, changes) {
  history.replaceState(history.state, "", linkTo(Object.assign(place, changes)));
}
