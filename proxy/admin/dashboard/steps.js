// A page of a thread's requests, of which one is chosen. Until the reader chooses or scrolls, it follows the newest.

import { get } from "./api.js";
import { button, card, el, empty, list, moved, muted, present } from "./dom.js";
import { count } from "./format.js";
import { amend } from "./place.js";
import { isAtEnd } from "./redraw.js";
import { described, legend, row } from "./step.js";

const PAGE_SIZE = 200;

export class Steps {
  #place;
  #path;
  #refresh;
  #chosen = null; // As the API's offsets do, it counts from the thread's first request.
  #shown = null; // The page on show, and its list.
  #moves = 0; // Part of what is loaded, so that a move within the same page is drawn too.
  #isSettled = false;

  constructor(place, path, refresh) {
    this.#place = place;
    this.#path = path;
    this.#refresh = refresh;
  }

  async load(thread) {
    const { tenant, step, request } = this.#place;
    // Without a thread in the address, the page goes over to a new run.
    if (this.#shown?.thread !== thread) this.#shown = null;
    const ask = (query) => get(this.#path, { tenant, thread, limit: PAGE_SIZE, ...query });
    const moves = this.#moves;
    if (this.#shown) return { ...(await ask({ offset: this.#isFollowing() ? null : this.#shown.offset })), moves };
    if (!step && !request) return { ...(await ask({})), moves, chosen: null };
    const found = await ask(request ? { offset: request - 1, limit: 1 } : { step, which: "last", limit: 1 });
    const chosen = Math.min(found.offset, found.total - 1);
    return { ...(await ask({ offset: Math.max(0, chosen - PAGE_SIZE / 2) })), moves, chosen };
  }

  /** `request` counts from 1, and tells apart those that share a step, as after a retry or a rewind. */
  goTo(thread, step, request) {
    amend(this.#place, { thread, step, request });
    this.#shown = null;
    this.#moves += 1;
    this.#refresh();
  }

  cards(page) {
    const { steps, offset, thread } = page;
    if (!steps.length) return [card("Steps", null, empty("No request has ended yet."))];
    this.#isSettled = Boolean(this.#shown);
    if (!this.#isSettled) this.#chosen = page.chosen;
    const putInAddress = (at) => amend(this.#place, { thread, step: steps[at].step, request: offset + at + 1 });
    if (!this.#isSettled && this.#chosen !== null) putInAddress(this.#chosen - offset);
    const longest = Math.max(1, ...steps.map((step) => step.cache.input_tokens ?? 0));
    const detail = el("section", { class: "card", "aria-label": "Chosen step" });
    const footer = el("div", { class: "heading" });
    const buttons = steps.map((step, at) => {
      const onkeydown = (event) => choose(moved(event, at, steps.length));
      const attributes = { "data-key": `step ${offset + at}`, onclick: () => choose(at), onkeydown };
      return el("button", attributes, row(step, longest));
    });
    const show = () => {
      const chosen = this.#chosen !== null && steps[this.#chosen - offset] ? this.#chosen - offset : steps.length - 1;
      buttons.forEach((each, at) => {
        each.setAttribute("aria-current", at === chosen);
        each.tabIndex = at === chosen ? 0 : -1;
      });
      detail.replaceChildren(...present(described(steps[chosen], steps.slice(0, chosen))));
      footer.replaceChildren(...present(this.#paging(page)));
    };
    const choose = (at) => {
      if (at === undefined) return;
      this.#chosen = offset + at;
      putInAddress(at);
      show();
      buttons[at].focus();
    };
    show();
    const box = list("steps", buttons, "ol");
    box.dataset.key = "steps";
    box.toggleAttribute("data-follows", this.#chosen === null);
    this.#shown = { ...page, box };
    return [card("Steps", legend(steps), box, footer), detail];
  }

  /** Brings the step that was asked for into view. */
  settle() {
    if (this.#isSettled || !this.#shown) return;
    const { box } = this.#shown;
    const chosen = box.querySelector('[aria-current="true"]');
    box.scrollTo(0, chosen.offsetTop - box.clientHeight / 2);
    // Back has a place of its own to return to.
    if (!this.#moves && (this.#chosen === null || history.state)) return;
    chosen.focus({ preventScroll: true });
    box.closest(".pair").scrollIntoView({ block: "nearest" });
  }

  #isFollowing() {
    const { offset, steps, total, box } = this.#shown;
    return this.#chosen === null && offset + steps.length === total && isAtEnd(box);
  }

  #paging({ thread, steps, offset, total }) {
    const end = offset + steps.length;
    const to = (text, request) => button(text, () => this.goTo(thread, null, request));
    const buttons = [
      offset > 0 && [to("First", 1), to("Earlier", offset)],
      end < total && to("Later", end + 1),
      (end < total || this.#chosen !== null) && to("Newest", null),
    ];
    return [
      muted(steps.length < total && `Requests ${count(offset + 1)} to ${count(end)} of ${count(total)}`),
      el("div", { class: "field" }, ...buttons),
    ];
  }
}
