// The player on a stream's page. Where the caller may, it makes links for itself, and for others on request.

import { write } from "./api.js";
import { h, show } from "./dom.js";
import { moment } from "./format.js";
import { Player } from "./player.js";
import { inPath } from "./routes.js";

const RENEW_MS = 600_000; // its own link lasts an hour, so a playback that starts has most of that
const LIFETIMES = { "1h": "1 hour", "1d": "1 day", "7d": "7 days", "30d": "30 days", "365d": "1 year" };
const OPENS = { live: "live video", archive: "live video and all of the archive" };
const READ_ONLY = {
  title: "You may not watch this",
  cause: "The stream needs a link, and a read-only token cannot make one.",
  cure: "Sign in with an admin's token, or ask an admin for a link.",
  final: true,
};

export function playerCard(screen) {
  const player = h("headend-player", { stream: screen.name, "makes-links": screen.can("link") });
  return h("section.card", { "aria-label": "Player", "data-key": "Player" }, player);
}

customElements.define(
  "headend-player",
  class extends Player {
    connectedCallback() {
      if (this.shadowRoot) return;
      const name = this.getAttribute("stream");
      if (this.hasAttribute("makes-links")) this.start({ name, access: ownLink(name), share: (now) => newLink(name, now) });
      else this.start({ name, access: { token: () => "", refusal: READ_ONLY }, share: () => openAddress(name) });
    }

    disconnectedCallback() {
      queueMicrotask(() => this.isConnected || this.stop()); // an element that is only moved plays on
    }
  },
);

function ownLink(name) {
  let [token, made] = ["", -Infinity];
  return {
    async token() {
      if (Date.now() - made < RENEW_MS) return token;
      try {
        ({ token } = await write("link", { name, opens: "archive", expires: "1h" }));
        made = Date.now();
      } catch (error) {
        if (!token) throw error; // else the one that it has may outlast the server's outage
      }
      return token;
    },
  };
}

const embedAddress = (name, query) =>
  `${location.origin}/embed/${inPath(name)}${query ? `?${new URLSearchParams(query)}` : ""}`;

const openAddress = (name) => ({ address: embedAddress(name), opens: "It opens live video, if that needs no token." });

async function newLink(name, { selection, position }) {
  const titles = { ...(selection && { range: `only ${selection.map(moment).join(" to ")}` }), ...OPENS };
  const chosen = await ask(titles, selection ? "range" : position === null ? "live" : "archive");
  if (!chosen) return null;
  const seconds = (time) => String(Math.floor(time / 1000));
  const range = chosen.opens === "range" && { from: seconds(selection[0]), to: seconds(selection[1]) };
  const { token, expires } = await write("link", { name, ...chosen, ...range });
  const start = chosen.opens === "archive" && position !== null && { from: seconds(position) };
  return {
    address: embedAddress(name, { ...range, ...start, token }),
    opens: `It opens ${titles[chosen.opens]}, until ${moment(expires)}.`,
  };
}

/** Resolves to what the link is to open and for how long, or to null. */
function ask(titles, suggested) {
  const field = (label, name, options, first) => {
    const select = h("select", { name, id: `link-${name}` });
    select.append(...Object.entries(options).map(([value, text]) => new Option(text, value, false, value === first)));
    return h("div.field", h("label", { for: select.id }, label), select);
  };
  const dialog = h("dialog", { "aria-label": "Copy a link", style: { width: "min(34rem, 94vw)" } });
  const form = h(
    "form",
    { method: "dialog" },
    h("header", h("h2", "Copy a link")),
    h("div.fields", field("It opens", "opens", titles, suggested), field("It lasts", "expires", LIFETIMES, "1d")),
    h("p.text.quiet", "Whoever has the link can watch until it expires. It cannot be revoked."),
    h(
      "footer",
      h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button.primary", { value: "copy" }, "Copy"),
    ),
  );
  show(dialog, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      resolve(dialog.returnValue ? Object.fromEntries(new FormData(form)) : null);
      dialog.remove();
    };
  });
}
