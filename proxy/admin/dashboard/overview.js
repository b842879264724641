// One tenant's figures over a period, and the conversations that want a look.

import { get } from "./api.js";
import { breakdownCard, groupings, isByLabel } from "./breakdown.js";
import { costChart, hitRateChart } from "./charts.js";
import { card, code, el, empty, link, pair } from "./dom.js";
import { count, counted } from "./format.js";
import { holdoutCard } from "./holdout.js";
import { estimatesCard, lossesCard } from "./losses.js";
import { PERIODS, extent } from "./periods.js";
import { amend, approvalsOf, linkTo, listOf } from "./place.js";
import { conversationTable } from "./rows.js";
import { budgetsCard, rulesCard } from "./rules.js";
import { exactFigures, totalTiles } from "./totals.js";

const ROWS = 8;

export class Overview {
  // The hold-out and a label's values can take seconds, so a timer asks for them only if they never came.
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
    const [{ holdout = kept?.holdout, ...stats }, breakdown, alerted, newest, { budgets }, waiting] = await Promise.all([
      get("stats", { tenant, ...period.range(), by: period.by, holdout: kept ? "off" : "on" }),
      this.#breakdown(period.range(), kept?.breakdown),
      get("conversations", { tenant, alert: "open", limit: ROWS / 2 }),
      get("conversations", { tenant, ...period.range(), limit: ROWS }),
      get("budgets", { tenant, limit: ROWS }),
      get("approvals", { tenant }).then(({ approvals }) => approvals.length),
    ]);
    this.#slow = { holdout, breakdown };
    const timeline = extent(period, stats);
    // These hold the period's start, which moves with every load and is no reason to draw again.
    delete stats.since;
    for (const loss of Object.values(stats.losses)) delete loss.conversations;
    return { stats: { ...stats, ...timeline }, holdout, breakdown, alerted, newest, budgets, waiting };
  }

  draw({ stats, holdout, breakdown, alerted, newest, budgets, waiting }) {
    const series = { period: PERIODS.get(this.place.period), ...stats };
    const choose = (by) => {
      amend(this.place, { by });
      this.#refresh();
    };
    const stack = (...cards) => el("div", { class: "stack" }, ...cards);
    return [
      el("h1", { class: "unseen" }, `Tenant ${this.place.tenant}`),
      alerted.total > 0 && this.#alertsNotice(alerted.total),
      waiting > 0 && this.#approvalsNotice(waiting),
      totalTiles(stats),
      exactFigures(stats),
      budgetsCard(budgets),
      pair(hitRateChart(series), costChart(series)),
      pair(
        stack(lossesCard(stats, this.place), estimatesCard(stats)),
        stack(breakdownCard(breakdown, this.place, choose), rulesCard(stats)),
      ),
      this.#conversationsCard(alerted, newest),
      holdout && holdoutCard(holdout),
    ];
  }

  async #breakdown(range, kept) {
    const { labels } = await get("labels", { tenant: this.place.tenant });
    const usual = this.#tenants.length > 1 ? "tenant" : "model";
    const by = groupings(labels).includes(this.place.by) ? this.place.by : usual;
    if (isByLabel(by) && kept?.query.by === by) return kept;
    const query = { tenant: by === "tenant" ? null : this.place.tenant, ...range, by, holdout: "off" };
    return { query, labels, groups: (await get("stats", query)).groups };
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

  #conversationsCard(alerted, newest) {
    const byId = new Map([...alerted.conversations, ...newest.conversations].map((row) => [row.id, row]));
    if (byId.size) {
      const all = link(linkTo(listOf(this.place)), "all", `${count(newest.total)} in this period →`);
      return card("Conversations", all, ...conversationTable([...byId.values()].slice(0, ROWS), this.place));
    }
    const { tenant } = this.place;
    const path = tenant === "default" && this.#tenants.length === 1 ? "../v1" : `../t/${tenant}/v1`;
    const base = code(new URL(path, location.href).href);
    return card("Conversations", null, empty("None in this period. To begin one, set your app's base URL to ", base));
  }
}
