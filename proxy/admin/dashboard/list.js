// The conversations that meet some filters, a page at a time. The store does the filtering.

import { get } from "./api.js";
import { button, card, el, empty, link, muted, readout } from "./dom.js";
import { askToErase } from "./erasure.js";
import { FILTERS, filterForm } from "./filters.js";
import { count, counted } from "./format.js";
import { activeIn } from "./periods.js";
import { linkTo } from "./place.js";
import { conversationTable } from "./rows.js";

const PAGE_SIZE = 50;

export class List {
  #form; // Made once, so that a refresh does not disturb it.
  #offset;
  #refresh;

  constructor(place, refresh) {
    this.place = place;
    this.#offset = Number(place.offset) || 0;
    this.#refresh = refresh;
  }

  async load() {
    const { tenant, period } = this.place;
    const filters = { ...Object.fromEntries(FILTERS.map((name) => [name, this.place[name]])), ...activeIn(period) };
    const [page, { labels }] = await Promise.all([
      get("conversations", { tenant, ...filters, limit: PAGE_SIZE, offset: this.#offset }),
      get("labels", { tenant }),
    ]);
    return { ...page, labels };
  }

  draw({ conversations, total, labels }) {
    const { tenant, label, period } = this.place;
    const erase = label && button(`Erase ${label}…`, () => askToErase(tenant, label, this.#refresh));
    const among = period === "all" ? "" : " with a request in this period";
    const aside = el("div", { class: "heading" }, readout(counted(total, "conversation"), among), erase);
    const rows = conversations.length ? conversationTable(conversations, this.place) : [this.#none()];
    return [
      (this.#form ??= filterForm(this.place, labels)),
      card("Conversations", aside, ...rows, total > PAGE_SIZE && this.#pager(total)),
    ];
  }

  #none() {
    const isNarrowed = this.place.period !== "all" || this.#offset > 0;
    const wider = link(linkTo({ ...this.place, period: "all", offset: null }), "wider", "Look in all time");
    return empty("No conversation meets these filters. Totals outlast conversations. ", isNarrowed && wider);
  }

  #pager(total) {
    const [start, end] = [this.#offset, Math.min(total, this.#offset + PAGE_SIZE)];
    const turn = (offset, text) => link(linkTo({ ...this.place, offset }), text, text);
    return el(
      "div",
      { class: "heading" },
      el("span", {}, start > 0 && turn(Math.max(0, start - PAGE_SIZE), "← Newer")),
      start < end && muted(`${count(start + 1)} to ${count(end)} of ${count(total)}`),
      el("span", {}, end < total && turn(end, "Older →")),
    );
  }
}
