// Searching and paging. The server does both, and the address holds them.

import { h } from "./dom.js";
import { notice, quiet } from "./widgets.js";
import { sentence } from "./format.js";

const TYPING_PAUSE_MS = 200;

let pause;

export function searchBox(screen, label, placeholder) {
  const oninput = ({ target }) => {
    screen.typed = target.value;
    clearTimeout(pause);
    pause = setTimeout(() => {
      screen.typed = undefined;
      if (target.isConnected) screen.go({ ...screen.query, page: "", search: target.value });
    }, TYPING_PAUSE_MS);
  };
  const value = screen.typed ?? screen.query.search ?? "";
  return h("input", { type: "search", "aria-label": label, placeholder, spellcheck: "false", value, oninput });
}

/** What a list reads. It asks to be told of a search that cannot be read, in place of a refusal. */
export const listReads =
  (route) =>
  ({ query }) => ({ main: { route, query: { ...query, search_problem: "1" } } });

/** Says why a search could not be read, if so. */
export const searchProblem = ({ search_problem }) => search_problem && notice("warn", sentence(search_problem));

export function pager(screen, next, summary = "") {
  const { query, earlierPages } = screen;
  if (!query.page && !next) return summary && h("footer", quiet(summary));
  const turn = (page) => {
    screen.go({ ...query, page });
    scrollTo(0, 0);
  };
  const back = () => turn(earlierPages.get(query.page));
  const forward = () => {
    if (next !== query.page) earlierPages.set(next, query.page);
    turn(next);
  };
  return h(
    "footer",
    quiet(summary),
    h(
      "button",
      { disabled: !query.page, onclick: back },
      query.page && !earlierPages.has(query.page) ? "First" : "Previous",
    ),
    h("button", { disabled: !next, onclick: forward }, "Next"),
  );
}
