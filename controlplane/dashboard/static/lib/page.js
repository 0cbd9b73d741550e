// The life of a page: its state is the URL's query, and it reloads its data while it is in sight.
import { cancelReads, messageOf, now, Refusal, withQuery } from "./api.js";
import { byId, h, render } from "./dom.js";
import { clock, sentence } from "./format.js";

/** @import { View } from "./dom.js" */
/** @import { Query } from "./api.js" */

const everyMs = 3000;

/** @type {() => Promise<() => View>} */
let load;
/** @type {(() => View) | undefined} */
let view;
let timer = 0;
/** Counts the loads, so that a slow reply cannot replace a later one. */
let turn = 0;
let loadedAt = 0;
let leaving = false;

/** @param {string} name */
export const param = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** This page's address, with some parameters changed. @param {Query} changes */
export const here = (changes) => withQuery(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });

/** Changes the view. Typing takes no step in the history, and waits for a pause. @param {Query} changes */
export function go(changes, { typing = false } = {}) {
  history[typing ? "replaceState" : "pushState"](null, "", here(changes));
  redraw();
  refresh(typing ? 200 : 0);
}

/**
 * Runs a page.
 * @template T
 * @param {() => Promise<T>} fetchData
 * @param {(data: T) => View} draw
 */
export function start(fetchData, draw) {
  load = async () => {
    const data = await fetchData();
    return () => draw(data);
  };
  addEventListener("popstate", () => refresh());
  document.addEventListener("visibilitychange", () => refresh());
  addEventListener("pageshow", (event) => event.persisted && setLeaving(false));
  byId("logout").addEventListener("submit", () => setLeaving(true));
  refresh();
}

/** Makes a change that removes what this page shows, and goes to another. @param {string} href @param {() => Promise<unknown>} change */
export async function leaveFor(href, change) {
  setLeaving(true);
  try {
    await change();
  } catch (error) {
    setLeaving(false);
    throw error;
  }
  location.assign(href);
}

/** A page that is being left loads nothing: it would report the end of its subject, or of the session, as a fault. @param {boolean} value */
function setLeaving(value) {
  leaving = value;
  cancelReads();
  refresh();
}

/** Draws the page again from the data that it has. */
export function redraw() {
  if (view) render(byId("main"), view());
}

/** Loads the page's data now, and then every few seconds. */
export function refresh(afterMs = 0) {
  clearTimeout(timer);
  turn++;
  if (document.hidden || leaving) showState("paused", "Paused");
  else timer = setTimeout(update, afterMs, turn);
}

/** @param {number} mine */
async function update(mine) {
  try {
    const loaded = await load();
    if (mine !== turn) return;
    [view, loadedAt] = [loaded, now()];
    showState("live", "Live");
    redraw();
  } catch (error) {
    if (mine !== turn) return;
    if (error instanceof Refusal && error.status === 401) {
      const login = h("a", { href: withQuery("/login", { next: here({}) }) }, "Log in again");
      return showState("lost", "Logged out", ["Your session has ended. ", staleness(), login]);
    }
    if (error instanceof Refusal && !error.passing) return refuse(error);
    if (!(error instanceof Refusal)) console.error(error);
    showState("lost", "Not live", [sentence(messageOf(error)), " ", staleness(), "Trying again…"]);
  }
  refresh(everyMs);
}

const staleness = () => (loadedAt ? `This page shows what was known at ${clock(loadedAt)}. ` : "");

/** @param {Refusal} error */
function refuse(error) {
  showState("paused", "Paused");
  const gone = error.status === 404;
  const [, section] = location.pathname.split("/");
  view = () => h("div.empty", null,
    h("h1", null, gone ? "Not found" : "This view cannot be shown"),
    h("p", null, sentence(error.message)),
    h("p", null, gone ? h("a", { href: `/${section}` }, `Go to the ${section || "fleet"}`) : h("a", { href: location.pathname }, "Reset the view")));
  redraw();
}

/** @param {string} state @param {string} word @param {View} [trouble] */
function showState(state, word, trouble) {
  document.body.dataset.state = state;
  render(byId("pulse"), word);
  render(byId("trouble"), trouble && h("p", null, trouble));
}
