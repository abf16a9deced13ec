// Pieces that know nothing of video. A tone is good, warn, bad, info or idle.

import { h } from "./dom.js";
import { href } from "./routes.js";
import { ago, moment, number } from "./format.js";

const TOAST_MS = 4_000;
const NEAR_LIMIT = 0.85;

export const badge = (tone, text, title) => h(`span.badge.${tone}`, { title }, text);
export const notice = (tone, ...text) => h(`p.notice.${tone}`, { role: tone === "bad" && "alert" }, text);
export const empty = (...text) => h("p.empty", text);
export const quiet = (...text) => h("span.quiet", text);
export const when = (time) => time && h("time", { datetime: time, title: moment(time) }, ago(time));

export function card(title, aside, ...body) {
  const header = h("header", h("h2", title), aside && h("div.row", aside));
  return h("section.card", { "aria-label": title, "data-key": title }, header, body);
}

/** `rows` are lists of cells. */
export const table = (headings, rows) => groupedTable(headings, [[null, rows]]);

export function groupedTable(headings, groups) {
  const body = ([heading, rows]) =>
    h(
      "tbody",
      heading && h("tr.group", h("th", { colspan: headings.length, scope: "rowgroup" }, heading)),
      rows.map((cells) =>
        h(
          "tr",
          cells.map((cell) => h("td", [cell])),
        ),
      ),
    );
  const head = h(
    "thead",
    h(
      "tr",
      headings.map((heading) => h("th", { scope: "col" }, heading)),
    ),
  );
  return h("div.scroll", h("table", head, groups.map(body)));
}

export function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    known.map(([name, value]) => [h("dt", name), h("dd", [value])]),
  );
}

export function meter(value, limit, format = number) {
  if (value === undefined) return quiet("–");
  const share = limit === undefined ? 0 : limit ? value / limit : Number(value > 0) * 2;
  const tone = share > 1 ? "bad" : share >= NEAR_LIMIT ? "warn" : "info";
  const fill = h("span", { style: { width: `${Math.min(share, 1) * 100}%` } });
  const of = limit !== undefined;
  return h(
    `div.meter.${tone}`,
    h("div", format(value), of && quiet(` / ${format(limit)}`)),
    of && h("div.track", fill),
  );
}

/** The first is open unless the address names another. */
export function tabs(screen, titles) {
  const current = openTab(screen, titles);
  const link = ([tab, title], index) =>
    h(
      "a",
      { href: href(screen.page, screen.name, { tab: index && tab }), "aria-current": tab === current && "page" },
      title,
    );
  return h("nav.tabs", { "aria-label": "Tabs" }, Object.entries(titles).map(link));
}

export const openTab = ({ query }, titles) => (Object.hasOwn(titles, query.tab) ? query.tab : Object.keys(titles)[0]);

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), TOAST_MS);
}

export function choices(titles, current, choose) {
  const one = ([value, title]) =>
    h("button", { "aria-pressed": String(value === current), onclick: () => choose(value) }, title);
  return h("div.choices", Object.entries(titles).map(one));
}
