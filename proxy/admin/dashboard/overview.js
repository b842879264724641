// One tenant's figures over a period, and the conversations that want a look.

import { get } from "./api.js";
import { breakdownCard, groupings, loadBreakdown } from "./breakdown.js";
import { costChart, hitRateChart } from "./charts.js";
import { card, code, el, empty, link, muted, pair } from "./dom.js";
import { count, counted, orZeros } from "./format.js";
import { holdoutCard } from "./holdout.js";
import { estimatesCard, lossesCard } from "./losses.js";
import { PERIODS, activeIn, extent } from "./periods.js";
import { amend, approvalsOf, linkTo, listOf } from "./place.js";
import { conversationTable } from "./rows.js";
import { budgetsCard, rulesCard } from "./rules.js";
import { exactFigures, totalTiles } from "./totals.js";

const ROWS = 8;
const MANY_VALUES = 1000;

export class Overview {
  // The hold-out and very many values of a label can take seconds, so a timer asks for them only if they never came.
  #slow;
  #refresh;
  #tenants;

  constructor(place, refresh, tenants) {
    this.place = place;
    this.#refresh = refresh;
    this.#tenants = tenants;
  }

  async load(periodic) {
    const { tenant } = this.place;
    const period = PERIODS.get(this.place.period);
    if (!periodic) this.#slow = null;
    const kept = this.#slow;
    const answers = await Promise.all([
      get("stats", { tenant, ...period.range(), by: period.by, holdout: kept ? "off" : "on" }),
      this.#breakdown(period.range(), kept?.breakdown),
      get("conversations", { tenant, alert: "open", limit: ROWS / 2 }),
      get("conversations", { tenant, ...activeIn(this.place.period), limit: ROWS }),
      get("budgets", { tenant, limit: ROWS }),
      get("approvals", { tenant }).then(({ approvals }) => approvals.length),
    ]);
    const [{ holdout = kept?.holdout, ...series }, breakdown, alerted, newest, { budgets }, waiting] = answers;
    this.#slow = { holdout, breakdown };
    const timeline = { groups: series.groups, ...extent(period, series) };
    return { timeline, holdout, breakdown, alerted, newest, budgets, waiting };
  }

  draw({ timeline, holdout, breakdown, alerted, newest, budgets, waiting }) {
    const series = { period: PERIODS.get(this.place.period), ...timeline };
    // The tiles and the table come from one answer, so they agree while traffic goes on.
    const stats = orZeros(breakdown);
    const choose = (by) => {
      amend(this.place, { by });
      this.#refresh();
    };
    const others = alerted.conversations.filter(({ id }) => !newest.conversations.some((row) => row.id === id));
    const stack = (...cards) => el("div", { class: "stack" }, ...cards);
    return [
      el("h1", { class: "unseen" }, `Tenant ${this.place.tenant}`),
      alerted.total > 0 && this.#alertsNotice(alerted.total),
      waiting > 0 && this.#approvalsNotice(waiting),
      breakdown.groups.length > MANY_VALUES && muted("With so many rows, totals are updated when you press Refresh."),
      totalTiles(stats),
      exactFigures(stats),
      budgetsCard(budgets),
      pair(hitRateChart(series), costChart(series)),
      pair(
        stack(lossesCard(stats, this.place), estimatesCard(stats)),
        stack(breakdownCard(breakdown, this.place, choose), rulesCard(stats, this.place)),
      ),
      this.#conversationsCard(newest),
      others.length > 0 && card("Older, with open alerts", null, ...conversationTable(others, this.place)),
      holdout && holdoutCard(holdout),
    ];
  }

  async #breakdown(range, kept) {
    const { labels } = await get("labels", { tenant: this.place.tenant });
    const by = groupings(labels).includes(this.place.by) ? this.place.by : "model";
    if (kept?.query.by === by && kept.groups.length > MANY_VALUES) return kept;
    return { ...(await loadBreakdown({ tenant: this.place.tenant, ...range, by })), labels };
  }

  /** Of any age, since an alert does not close by growing old. */
  #alertsNotice(total) {
    const href = linkTo(listOf(this.place, { alert: "open", period: "all" }));
    const text = `${counted(total, "conversation")} with open alerts →`;
    return el("a", { class: "alerted", href, "data-key": "alerted" }, text);
  }

  #approvalsNotice(waiting) {
    const text = `${counted(waiting, "call")} waiting for approval →`;
    return el("a", { class: "alerted", href: linkTo(approvalsOf(this.place)), "data-key": "waiting" }, text);
  }

  #conversationsCard({ conversations, total }) {
    if (conversations.length) {
      const all = link(linkTo(listOf(this.place)), "all", `${count(total)} in this period →`);
      return card("Conversations", all, ...conversationTable(conversations, this.place));
    }
    const { tenant } = this.place;
    const path = tenant === "default" && this.#tenants.length === 1 ? "../v1" : `../t/${tenant}/v1`;
    const base = code(new URL(path, location.href).href);
    return card("Conversations", null, empty("None in this period. To begin one, set your app's base URL to ", base));
  }
}
