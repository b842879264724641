// A conversation: its totals and threads, and one thread's story, steps and state.

import { alertBadge, alertKey, troubleBadges } from "./alerts.js";
import { get } from "./api.js";
import { badges, capped, card, el, link, pair, table, tiles } from "./dom.js";
import { compact, count, counted, hitRate, leftOut, moment, money, orZeros, partly } from "./format.js";
import { amend, linkTo, outside } from "./place.js";
import { FIGURES, labelLinks } from "./rows.js";
import { breachesCard, budgetCard } from "./rules.js";
import { Steps } from "./steps.js";
import { historyCard, storyCard } from "./story.js";
import { taskCards } from "./task.js";
import { exactFigures } from "./totals.js";
import { workCards } from "./work.js";

export class Conversation {
  #path;
  #steps;

  constructor(place, refresh) {
    this.place = place;
    this.#path = `conversations/${encodeURIComponent(place.conversation)}`;
    this.#steps = new Steps(place, `${this.#path}/steps`, refresh);
  }

  async load() {
    const { tenant, thread, rule } = this.place;
    const state = await get(this.#path, { tenant, thread });
    const page = await this.#steps.load(state.thread);
    // Whoever came by a rule is looking for the thread that broke it.
    const breaker = rule && !thread && page.threads.find((each) => each.refused[rule] || each.violations[rule]);
    if (!breaker) return { state, page };
    amend(this.place, { thread: breaker.id });
    return this.load();
  }

  draw({ state, page }) {
    const from = { list: "Conversations", approvals: "Approvals" }[this.place.page] ?? "Overview";
    const back = link(linkTo(outside(this.place)), "back", `← ${from}`);
    const story = storyCard(page, state, (step, request) => this.#steps.goTo(page.thread, step, request));
    return [
      el("p", {}, back),
      el("div", { class: "heading" }, el("h1", {}, state.id), badges(labelLinks(state, this.place))),
      state.goal && el("p", {}, el("span", { class: "muted" }, "Goal: "), state.goal),
      state.alerts.length > 0 && badges(state.alerts.map(alertBadge)),
      alertKey(state.alerts),
      totals(state),
      exactFigures(orZeros(state.conversation)),
      page.threads.length > 1 && this.#threadsCard(page),
      story,
      pair(this.#steps.cards(page)),
      pair(...workCards(state), breachesCard(state), budgetCard(state), ...taskCards(state)),
      historyCard(state),
    ];
  }

  settle() {
    this.#steps.settle();
  }

  #threadsCard({ threads, thread }) {
    const named = ({ id, name, ...row }) => {
      const href = linkTo({ ...this.place, thread: id, step: null, request: null });
      const chosen = el("a", { href, "aria-current": id === thread, "data-key": `thread ${id}` }, name);
      return el("div", { class: "named" }, chosen, troubleBadges(row));
    };
    const columns = [["Thread", named], ["Model", (row) => row.model, "model minor"], ...FIGURES];
    return card("Threads", null, capped("threads", table(columns, threads)));
  }
}

/** Of all threads, as in the conversation's row. */
function totals({ conversation, threads, model, updated_at: updated }) {
  const all = orZeros(conversation);
  const misses = Object.values(all.misses).reduce((sum, number) => sum + number, 0);
  const missed = all.cache.hit_rate == null ? "no reads reported" : `${counted(misses, "request")} missed`;
  const covered = [threads.length > 1 ? `over ${threads.length} threads` : model, leftOut(all)];
  const last = updated && `${threads.length > 1 ? "this thread's last" : "last"}: ${moment(updated)}`;
  return tiles(
    ["Hit rate", hitRate(all), partly(all) || (all.requests > 0 && missed)],
    ["Cost", money(all.cost_usd), covered.filter(Boolean).join("; ")],
    ["Input tokens", compact(all.cache.input_tokens), `output: ${compact(all.output_tokens)}`],
    ["Requests", count(all.requests), last],
  );
}
