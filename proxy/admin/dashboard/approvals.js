// The calls that wait for a person. Each is shown whole, in the proxy's own text: parsing would round a long number.

import { get, post } from "./api.js";
import { card, code, el, empty, link, muted } from "./dom.js";
import { moment } from "./format.js";
import { linkTo } from "./place.js";

export class Approvals {
  // By id, each card that was drawn. It stays, answered or not, so that no other moves under the pointer.
  #cards = new Map();

  constructor(place) {
    this.place = place;
  }

  load() {
    return get("approvals", { tenant: this.place.tenant });
  }

  draw({ approvals }) {
    for (const call of approvals) if (!this.#cards.has(call.id)) this.#cards.set(call.id, this.#card(call));
    return [
      el("h1", {}, "Approvals"),
      muted("An approval lets that very call through once, when the agent makes it again."),
      ...this.#cards.values(),
      !this.#cards.size && empty("No call waits. A rule with ", code("ask = true"), " sends its calls here."),
    ];
  }

  #card({ id, conversation, rule, tool, text, asked_at }) {
    const status = el("span", { role: "status" });
    const decide = async (approved) => {
      try {
        await post(`approvals/${id}`, { tenant: this.place.tenant }, { approved });
        status.textContent = approved ? "Approved." : "Declined.";
        for (const button of buttons) button.disabled = true;
      } catch (error) {
        status.textContent = error.message;
      }
    };
    const buttons = [
      el("button", { type: "button", class: "primary", onclick: () => decide(true) }, "Approve"),
      el("button", { type: "button", onclick: () => decide(false) }, "Decline"),
    ];
    const source = link(linkTo({ ...this.place, conversation }), id, conversation);
    return card(
      tool,
      muted(moment(asked_at)),
      muted("Rule ", code(rule), " in conversation ", source),
      el("pre", {}, text),
      el("div", { class: "field answer" }, buttons, status),
    );
  }
}
