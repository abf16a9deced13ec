// The page of /embed/NAME. It takes `token`; `from` starts it in the archive, and with `to` limits it to that range.

import { h } from "./dom.js";
import { Player } from "./player.js";

const query = new URLSearchParams(location.search);
const name = decodeURIComponent(location.pathname.replace(/^\/embed\//, ""));
const token = query.get("token") ?? "";

/** The server has checked the times. A query turns the '+' of a zone into a space. */
function time(key) {
  const text = query.get(key)?.trim();
  if (!text) return null;
  return /^[\d.]+$/.test(text) ? text * 1000 : Date.parse(text.replace(/(?<=:\d[\d.]*) (?=\d)/, "+")) || null;
}

/** The page has no token but its own, so that is the one that a copied link carries. */
function share({ selection, position }) {
  const address = new URL(location);
  const [from, to] = selection ?? [position, position === null ? null : time("to")];
  for (const [key, value] of Object.entries({ from, to })) {
    if (value === null) address.searchParams.delete(key);
    else address.searchParams.set(key, Math.round(value / 1000));
  }
  return { address: address.href, opens: "It opens all that this page's link does, for as long." };
}

customElements.define("headend-embed", Player);
const [heading, player] = [h("h1", { dir: "auto" }, name), h("headend-embed.filling")];
player.addEventListener("update", () => {
  const title = player.streamTitle || name;
  if (document.title !== title) document.title = heading.textContent = title;
});
document.body.append(heading, player);
const [from, to] = [time("from"), time("to")];
player.start({ name, access: { token: () => token }, share, position: from, range: from && to ? [from, to] : null });
