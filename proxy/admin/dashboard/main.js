// Signs in, shows the view that the address names, and keeps it fresh.

import { get, hasToken, keepToken, takeTokenFromAddress } from "./api.js";
import { Approvals } from "./approvals.js";
import { Conversation } from "./conversation.js";
import { el, empty, present } from "./dom.js";
import { List } from "./list.js";
import { Overview } from "./overview.js";
import { PERIODS } from "./periods.js";
import { approvalsOf, currentPlace, go, linkTo, listOf, overviewOf } from "./place.js";
import { redraw } from "./redraw.js";

const REFRESH_MS = 10_000;
const PAGES = new Map([
  ["list", List],
  ["approvals", Approvals],
]);
const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const signedInParts = ["pages", "controls", "actions"].map(byId);

// A view has a `place`, `load`, `draw`, and perhaps `settle`, which runs once what it drew is on the page.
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
  // Drawing again would clear the text that the user has selected.
  if (document.hidden || !getSelection().isCollapsed) timer = setTimeout(tick, REFRESH_MS);
  else refresh({ periodic: true });
}

function enter(tenants) {
  const place = currentPlace(tenants);
  const View = place.conversation ? Conversation : (PAGES.get(place.page) ?? Overview);
  byId("sign-in").hidden = true;
  for (const part of signedInParts) part.hidden = false;
  byId("tenant").replaceChildren(...tenants.map((name) => new Option(`Tenant: ${name}`, name)));
  byId("tenant").value = place.tenant;
  byId("period").value = place.period;
  byId("period").hidden = View === Conversation || View === Approvals;
  byId("home").href = byId("overview").href = linkTo(overviewOf(place));
  byId("list").href = linkTo(listOf(place));
  byId("approvals").href = linkTo(approvalsOf(place));
  byId("overview").setAttribute("aria-current", View === Overview);
  byId("list").setAttribute("aria-current", View === List || View === Conversation);
  byId("approvals").setAttribute("aria-current", View === Approvals);
  document.title = `${place.conversation || place.tenant} · agentbar`;
  return new View(place, refresh, tenants);
}

function draw(data) {
  const content = JSON.stringify(data);
  if (content === drawn) return;
  redraw(main, present(view.draw(data)), { keepsPlace: Boolean(drawn) });
  if (!drawn) scrollTo(0, history.state?.scrollY ?? 0);
  view.settle?.();
  drawn = content;
}

function fail(error) {
  if (drawn && error.status !== 404) return complain(`${error.message} What is shown may be out of date.`);
  drawn = null;
  complain(error.message);
  const back = byId("tenant").value ? byId("home").href : "#";
  const isLost = [403, 404, 422].includes(error.status);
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
  for (const part of signedInParts) part.hidden = true;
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
byId("period").addEventListener("change", ({ target }) => go({ ...view?.place, period: target.value, offset: null }));
byId("tenant").addEventListener("change", ({ target }) => {
  const { period, page } = view?.place ?? {};
  go({ tenant: target.value, period, page });
});
byId("refresh").addEventListener("click", () => refresh());
byId("sign-out").addEventListener("click", () => {
  // The next key may not open this tenant.
  history.replaceState(null, "", location.pathname + location.search);
  askForToken();
});
// The browser would restore the place before the page that Back leads to has been drawn.
history.scrollRestoration = "manual";
main.addEventListener("click", ({ target }) => target.closest("a") && history.replaceState({ scrollY }, ""));
addEventListener("hashchange", open);
open();
