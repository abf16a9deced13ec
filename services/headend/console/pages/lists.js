// Searching and paging. The server does both, and the address holds them.

import { h } from "./dom.js";
import { quiet } from "./widgets.js";

const TYPING_PAUSE_MS = 200;

let pause;

export function searchBox(screen, label, placeholder) {
  const oninput = ({ target }) => {
    screen.typed = target.value;
    clearTimeout(pause);
    pause = setTimeout(() => {
      screen.typed = undefined;
      if (target.isConnected) screen.go({ search: target.value });
    }, TYPING_PAUSE_MS);
  };
  const value = screen.typed ?? screen.query.search ?? "";
  return h("input", { type: "search", "aria-label": label, placeholder, spellcheck: "false", value, oninput });
}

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
