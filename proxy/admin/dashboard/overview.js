// One tenant's figures over a period, the other tenants beside it, and its conversations.

import { get } from "./api.js";
import { costChart, hitRateChart } from "./charts.js";
import { alertBadge, card, el, empty, muted, pair, table, tiles } from "./dom.js";
import { compact, count, counted, moment, money, percent } from "./format.js";
import { holdoutCard } from "./holdout.js";
import { missesCard } from "./misses.js";
import { PERIODS, go, linkTo } from "./place.js";

const PAGE_SIZE = 100;
const ROWS_AT_FIRST = 10;

const FIGURES = [
  ["Requests", (row) => count(row.requests), "figure minor"],
  ["Hit rate", (row) => percent(row.cache.hit_rate), "figure"],
  ["Cost", (row) => money(row.cost_usd), "figure"],
];

export class Overview {
  #holdout;
  #rows = ROWS_AT_FIRST;
  #refresh;

  constructor(place, refresh) {
    this.place = place;
    this.#refresh = refresh;
  }

  async load(periodic) {
    const { tenant, period: since } = this.place;
    const { by, width } = PERIODS.get(since);
    // The hold-out reads every conversation, so a timer never asks for it.
    const [{ since: from, holdout, ...stats }, tenants, conversations] = await Promise.all([
      get("stats", { tenant, since, by, holdout: periodic ? "off" : "on" }),
      get("stats", { since, by: "tenant", holdout: "off" }),
      this.#conversations(),
    ]);
    if (!periodic) this.#holdout = holdout;
    const first = Math.floor(Date.parse(from) / width) * width;
    return { stats, first, holdout: this.#holdout, tenants: tenants.groups, rows: this.#rows, ...conversations };
  }

  draw(data) {
    const series = { period: PERIODS.get(this.place.period), first: data.first, groups: data.stats.groups };
    return [
      el("h1", { class: "unseen" }, `Tenant ${this.place.tenant}`),
      totals(data.stats),
      pair(hitRateChart(series), costChart(series)),
      pair(missesCard(data.stats), this.#tenantsCard(data.tenants)),
      data.holdout && holdoutCard(data.holdout),
      this.#conversationsCard(data),
    ];
  }

  async #conversations() {
    // By id, since one that moves up between two pages would come twice.
    const found = new Map();
    let offset = 0;
    do {
      const page = await get("conversations", { tenant: this.place.tenant, limit: PAGE_SIZE, offset });
      for (const row of page.conversations) found.set(row.id, row);
      offset = page.next_offset;
    } while (offset !== null && offset < this.#rows);
    return { conversations: [...found.values()], hasOlder: offset !== null };
  }

  #tenantsCard(groups) {
    const link = ({ key }) => {
      const href = linkTo({ ...this.place, tenant: key });
      return el("a", { href, "aria-current": key === this.place.tenant, "data-key": `tenant ${key}` }, key);
    };
    return card("Tenants", null, table([["Tenant", link], ...FIGURES], groups));
  }

  #conversationsCard({ conversations, hasOlder, rows, tenants }) {
    if (!conversations.length) {
      const { tenant } = this.place;
      const path = tenant === "default" && tenants.length === 1 ? "../v1" : `../t/${tenant}/v1`;
      const base = el("code", {}, new URL(path, location.href).href);
      return card("Conversations", null, empty("None yet. Set your app's base URL to ", base, " and send a request."));
    }
    const link = ({ id }) =>
      el("a", { href: linkTo({ ...this.place, conversation: id }), "data-key": `open ${id}` }, id);
    const named = (row) => el("div", { class: "named" }, link(row), row.alerts.map(alertBadge));
    const columns = [
      ["Conversation", (row) => el("div", {}, named(row), about(row))],
      ["Model", (row) => row.model, "minor"],
      ...FIGURES,
      ["Last request", (row) => (row.updated_at ? moment(row.updated_at) : "none yet"), "figure minor"],
    ];
    const alerted = conversations.filter((row) => row.alerts.length);
    const ordered = [...alerted, ...conversations.filter((row) => !row.alerts.length)];
    const shown = ordered.slice(0, Math.max(rows, alerted.length));
    const onclick = () => {
      this.#rows = (Math.floor(shown.length / PAGE_SIZE) + 1) * PAGE_SIZE;
      this.#refresh({ periodic: true });
    };
    const among = `${hasOlder ? "the newest " : ""}${count(ordered.length)}`;
    const summary = muted(
      `${count(shown.length)} of ${among}; ${count(alerted.length)} with open alerts, shown first.`,
    );
    const more =
      (hasOlder || shown.length < ordered.length) && el("button", { onclick, "data-key": "more" }, "Show more");
    return card("Conversations", this.#finder(), table(columns, shown), el("div", { class: "heading" }, summary, more));
  }

  #finder() {
    const input = el("input", { placeholder: "Conversation id", "aria-label": "Conversation id", required: "" });
    const onsubmit = (event) => {
      event.preventDefault();
      go({ ...this.place, conversation: input.value.trim() });
    };
    return el("form", { class: "field", onsubmit }, input, el("button", { "data-key": "find" }, "Open"));
  }
}

function about({ directory, request }) {
  const text = [directory, request].filter(Boolean).join(" · ");
  return text && el("div", { class: "about muted", title: text }, text);
}

function totals(stats) {
  const { cache, requests_without_usage: unreported, requests_without_price: unpriced } = stats;
  const cached =
    cache.read_tokens == null ? "no reads reported" : `${compact(cache.read_tokens)} tokens read from cache`;
  const left = unreported + unpriced;
  const covered = left ? `leaves out ${counted(left, "request")} with no usage or price` : "input and output";
  return tiles(
    ["Hit rate", percent(cache.hit_rate), cached],
    ["Cost", money(stats.cost_usd), covered],
    ["Input tokens", compact(cache.input_tokens), `new blocks: ${compact(stats.block_tokens_estimate)}, estimated`],
    ["Requests", count(stats.requests), `${count(stats.errors)} failed`],
  );
}
