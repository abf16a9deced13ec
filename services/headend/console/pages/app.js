// The application shell: who is signed in, which page is open, and keeping that page fresh.

import { read } from "./api.js";
import { h, show } from "./dom.js";
import { returnFromProvider, signOut } from "./oidc.js";
import { PAGES } from "./pages.js";
import { currentRoute, href } from "./routes.js";
import { poll } from "./polling.js";
import { dropToken, hasToken, renewal } from "./session.js";
import { signIn } from "./sign-in.js";
import { notice } from "./widgets.js";
import { sentence, word } from "./format.js";

const RETRY_MS = 2_000;
const [bar, main] = ["bar", "page"].map((id) => document.getElementById(id));

let caller = null;
let screen = null; // what a page's `view` is given
let polls = new AbortController();
let retry = null;

function stop() {
  polls.abort();
  clearTimeout(retry);
  caller = screen = null;
  document.getElementById("review").close();
}

/** `earlierProblem` is shown if it comes to the sign-in form. */
async function start(earlierProblem = "") {
  stop();
  try {
    caller = await read("caller");
    open();
  } catch (error) {
    show(bar, brand());
    document.title = "Headend";
    if (error.status === 401 || (error.status === 403 && hasToken())) {
      const problem = hasToken() ? error.message : earlierProblem;
      dropToken();
      signIn(main, problem, start);
    } else {
      show(main, notice("bad", sentence(error.message)));
      if (hasToken()) show(bar, brand(), signOutButton());
      clearTimeout(retry);
      retry = setTimeout(start, RETRY_MS, earlierProblem);
    }
  }
}

const can = (route) => caller.routes.includes(route);
const home = () => ["fleet", "wall", "operations"].find(mayOpen);

function mayOpen(id) {
  const page = PAGES.get(id);
  if (!page || !can(page.reads({ name: "", query: {}, data: {}, can }).main.route)) return false;
  return page.needs === undefined || can(page.needs);
}

function open() {
  if (!caller) return;
  const route = currentRoute();
  if (!mayOpen(route.page)) return location.replace(href(home()));
  if (screen?.page !== route.page || screen.name !== route.name) {
    screen = { data: {}, errors: {}, draft: null, earlierPages: new Map(), can, canEdit: can("save"), draw, refresh, go };
    screen.isOpen = function () {
      return this === screen;
    };
    scrollTo(0, 0);
  }
  Object.assign(screen, route);
  draw();
  refresh();
}

function go(query) {
  history.replaceState(null, "", href(screen.page, screen.name, query));
  open();
}

function refresh() {
  polls.abort();
  polls = new AbortController();
  if (!screen) return;
  for (const [key, wanted] of Object.entries(PAGES.get(screen.page).reads(screen))) {
    poll(wanted, polls.signal, ({ data, error }) => {
      if (error?.status === 401) return start();
      screen.data[key] = data ?? (error.status === 404 ? undefined : screen.data[key]);
      screen.errors[key] = error;
      draw();
    });
  }
}

function draw() {
  const page = PAGES.get(screen.page);
  const [data, error] = [screen.data.main, screen.errors.main];
  document.title = `${page.title ?? screen.name} · Headend`;
  show(bar, brand(), menu(page.section ?? screen.page), updateStatus(data, error), account());
  const problems = h(
    "div",
    error &&
      notice("bad", sentence(error.message), data && " What you see is the last answer, and may be out of date."),
    !error && data?.gaps.map((gap) => notice("warn", sentence(gap), " Part of this page is missing.")),
  );
  const key = { "data-key": href(screen.page, screen.name) };
  show(main, problems, data ? h("div.stack", key, page.view(screen)) : !error && h("p.loading", "Loading…"));
}

const brand = () => h("a.brand", { href: href("fleet") }, h("img", { src: "/console/icon.svg", alt: "" }), "Headend");

function menu(current) {
  const link = ([id, page]) => h("a", { href: href(id), "aria-current": id === current && "page" }, page.title);
  return h("nav", { "aria-label": "Pages" }, [...PAGES].filter(([id, page]) => !page.section && mayOpen(id)).map(link));
}

function updateStatus(data, error) {
  const [tone, text] = error ? ["bad", "Not updating"] : data ? ["good", "Live"] : ["idle", "Loading"];
  return h(`span.update-status.${tone}`, text);
}

function account() {
  if (!caller.tokens_required) return null;
  const role = word(caller.token.role).replace("_", "-");
  return [h("span.account", renewal() ? `${caller.token.note} · ${role}` : role), signOutButton()];
}

function signOutButton() {
  const onclick = async () => {
    stop();
    show(bar, brand());
    show(main, h("p.loading", "Signing out…"));
    const { problem, leaving } = await signOut();
    if (!leaving) start(problem);
  };
  return h("button", { onclick }, "Sign out");
}

/** The provider may have changed the role or the streams since the last token. */
async function checkRights() {
  const rights = ({ token }) => JSON.stringify([token.role, token.streams]);
  const now = await read("caller").catch(() => null);
  if (caller && now && rights(now) !== rights(caller)) start();
}

addEventListener("hashchange", open);
addEventListener("token-renewed", checkRights);
addEventListener("pageshow", (event) => event.persisted && start()); // back from the provider, with the Back button
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
returnFromProvider().then(start);
