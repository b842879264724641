// Signs in, shows the view that the address names, and keeps it fresh.

import { get, hasToken, keepToken, takeTokenFromAddress } from "./api.js";
import { Approvals } from "./approvals.js";
import { Conversation } from "./conversation.js";
import { empty, link, present } from "./dom.js";
import { List } from "./list.js";
import { Overview } from "./overview.js";
import { PERIODS } from "./periods.js";
import { currentPlace, go, linkTo, listOf, overviewOf } from "./place.js";
import { redraw } from "./redraw.js";
import { Tenants } from "./tenants.js";

const REFRESH_MS = 10_000;
const PAGES = new Map([
  ["list", List],
  ["approvals", Approvals],
  ["tenants", Tenants],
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
  const wasOpen = Boolean(view);
  try {
    if (!view) {
      const { tenants } = await get("tenants");
      if (load !== latest) return;
      view = enter(tenants);
    }
    const data = await view.load(periodic);
    if (load !== latest) return;
    complain("");
    if (!periodic || !drawn || getSelection().isCollapsed) draw(data);
  } catch (error) {
    if (load !== latest) return;
    if (error.status === 401) return askForToken(drawn ? "That token has been withdrawn." : "That token was refused.");
    // The tenant may have been removed, or the key given to another, and then every link on the page is dead.
    if (wasOpen && [403, 404].includes(error.status)) return open();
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
  const isKnown = tenants.includes(place.tenant);
  if (!isKnown) byId("tenant").prepend(Object.assign(new Option("Choose a tenant", place.tenant), { disabled: true }));
  byId("tenant").value = place.tenant;
  byId("tenant").hidden = View === Tenants;
  byId("period").value = place.period;
  byId("period").hidden = View === Conversation || View === Approvals;
  const home = isKnown ? overviewOf(place) : { period: place.period };
  byId("home").href = byId("overview").href = linkTo(home);
  for (const [page, Page] of PAGES) {
    byId(page).href = linkTo({ ...home, page });
    byId(page).setAttribute("aria-current", Page === (View === Conversation ? List : View));
  }
  byId("tenants").hidden = tenants.length < 2;
  byId("overview").setAttribute("aria-current", View === Overview);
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
  complain(error.code === "unknown_tenant" ? `There is no such tenant as ${view.place.tenant}.` : error.message);
  if (![403, 404, 422].includes(error.status)) return main.replaceChildren(empty("This page will try again."));
  const q = error.code === "not_found" && view?.place.conversation;
  const search = q && [link(linkTo(listOf(view.place, { q, period: "all" })), "search", "Search for this id"), " · "];
  main.replaceChildren(empty(search, link(byId("home").href, "home", "Back to the overview")));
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
  document.querySelector("dialog")?.close();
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
document.addEventListener("selectionchange", () => {
  byId("paused").hidden = !drawn || getSelection().isCollapsed;
});
addEventListener("hashchange", open);
open();
