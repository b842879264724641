// Figures as text. What a provider did not report is null in the API, and is never shown as zero.

export const UNKNOWN = "unknown";

const known = (format) => (value) => (value == null ? UNKNOWN : format(value));
const number = (options) => new Intl.NumberFormat("en", options).format;
const dollars = (options) => number({ style: "currency", currency: "USD", ...options });
const time = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, options);
  return known((moment) => format(new Date(moment)));
};
const cents = dollars({});
const fractionsOfCents = dollars({ minimumSignificantDigits: 2, maximumSignificantDigits: 2 });

export const count = known(number({}));
export const compact = known(number({ notation: "compact", maximumFractionDigits: 1 }));
export const rounded = known(number({ maximumFractionDigits: 2 }));
export const percent = known(number({ style: "percent", minimumFractionDigits: 1 }));
export const money = known((amount) => (amount && Math.abs(amount) < 0.1 ? fractionsOfCents : cents)(amount));
export const exactMoney = known(dollars({ maximumFractionDigits: 9 }));
export const moment = time({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
export const timeOfDay = time({ hour: "numeric", minute: "2-digit" });
// The API's days are UTC's, and would get the wrong date in another zone.
export const day = time({ month: "short", day: "numeric", timeZone: "UTC" });

export const counted = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");

export const hitRate = ({ requests, cache }) => (requests ? percent(cache.hit_rate) : "–");

/** Without requests nothing was spent, which is not the same as unknown. */
export function orZeros(spending) {
  const cache = { ...spending.cache, input_tokens: 0, read_tokens: 0, written_tokens: 0 };
  return spending.requests ? spending : { ...spending, cache, output_tokens: 0, cost_usd: 0 };
}

/** What a hit rate is measured on, unless that is all of the input. */
export const partly = ({ hit_rate_coverage: share }) => (share && share < 0.9995 ? `on ${percent(share)} of input` : "");

/** What a cost leaves out, if anything. */
export function leftOut({ requests_without_usage: unreported, requests_without_price: unpriced }) {
  const parts = [
    unpriced && `${counted(unpriced, "request")} with no price`,
    unreported && `${counted(unreported, "request")} with no usage`,
  ].filter(Boolean);
  return parts.length ? `leaves out ${parts.join(" and ")}` : "";
}
