// Signs in, shows the view that the address names, and keeps it fresh.

import { get, hasToken, keepToken, takeTokenFromAddress } from "./api.js";
import { Conversation } from "./conversation.js";
import { el, empty, present } from "./dom.js";
import { Overview } from "./overview.js";
import { PERIODS, currentPlace, go, linkTo, overviewOf } from "./place.js";

const REFRESH_MS = 10_000;
const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");

let view = null;
let drawn = null;
let timer = null;
let latest = 0; // Numbers the loads, so that a slow answer cannot replace a newer one.

function open() {
  takeTokenFromAddress();
  view = drawn = null;
  return hasToken() ? refresh() : askForToken();
}

async function refresh({ periodic = false } = {}) {
  const load = ++latest;
  clearTimeout(timer);
  main.setAttribute("aria-busy", !periodic);
  try {
    if (!view) {
      const { tenants } = await get("tenants");
      if (load !== latest) return;
      view = enter(tenants);
    }
    const data = await view.load(periodic);
    if (load !== latest) return;
    complain("");
    draw(data);
  } catch (error) {
    if (load !== latest) return;
    if (error.status === 401) return askForToken("That token was refused.");
    fail(error);
  }
  main.setAttribute("aria-busy", false);
  timer = setTimeout(tick, REFRESH_MS);
}

function tick() {
  // Drawing again would clear what the user has selected, or is typing.
  const isInUse = !getSelection().isCollapsed || main.querySelector("input:focus, select:focus");
  if (document.hidden || isInUse) timer = setTimeout(tick, REFRESH_MS);
  else refresh({ periodic: true });
}

function enter(tenants) {
  const place = currentPlace(tenants);
  byId("sign-in").hidden = true;
  byId("controls").hidden = byId("actions").hidden = false;
  byId("tenant").replaceChildren(...tenants.map((name) => new Option(`Tenant: ${name}`, name)));
  byId("tenant").value = place.tenant;
  byId("period").value = place.period;
  byId("period").hidden = Boolean(place.conversation);
  byId("home").href = linkTo(overviewOf(place));
  document.title = `${place.conversation || place.tenant} · agentbar`;
  return place.conversation ? new Conversation(place) : new Overview(place, refresh);
}

function draw(data) {
  const content = JSON.stringify(data);
  if (content === drawn) return;
  const hadFocus = main.contains(document.activeElement);
  const key = document.activeElement?.dataset.key;
  const scrolled = drawn ? main.querySelector(".steps")?.scrollTop : undefined;
  main.replaceChildren(...present(view.draw(data)));
  const steps = main.querySelector(".steps");
  steps?.scrollTo(0, scrolled ?? steps.scrollHeight);
  const same = [...main.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  if (hadFocus) (same ?? main).focus({ preventScroll: true });
  if (!drawn) scrollTo(0, 0);
  drawn = content;
}

function fail(error) {
  if (drawn && error.status !== 404) return complain(`${error.message} What is shown may be out of date.`);
  drawn = null;
  complain(error.message);
  const back = view?.place.conversation ? linkTo(overviewOf(view.place)) : "#";
  const isLost = error.status === 403 || error.status === 404;
  main.replaceChildren(empty(isLost ? el("a", { href: back }, "Back to the overview") : "This page will try again."));
}

function complain(message) {
  // A screen reader would announce the same words again.
  if (byId("trouble").textContent !== message) byId("trouble").textContent = message;
  byId("trouble").hidden = !message;
}

function askForToken(complaint = "") {
  latest += 1;
  clearTimeout(timer);
  keepToken(null);
  complain(complaint);
  main.replaceChildren();
  main.setAttribute("aria-busy", false);
  document.title = "agentbar";
  byId("controls").hidden = byId("actions").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  byId("token").value = "";
  open();
});
byId("period").append(...[...PERIODS].map(([value, { name }]) => new Option(name, value)));
for (const id of ["tenant", "period"]) {
  byId(id).addEventListener("change", ({ target }) => go({ ...overviewOf(view?.place ?? {}), [id]: target.value }));
}
byId("refresh").addEventListener("click", () => refresh());
byId("sign-out").addEventListener("click", () => askForToken());
addEventListener("hashchange", open);
open();
