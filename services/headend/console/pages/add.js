// The pages that add a stream or a streamer.

import { h } from "./dom.js";
import { href } from "./routes.js";
import { settingsForm } from "./settings.js";

/** A page that shows nothing stored. It asks only who is signed in, which also tells whether the server answers. */
export function formPage(title, section, sectionTitle, body) {
  return {
    title,
    section,
    needs: "preview",
    reads: () => ({ main: { route: "caller", period: 10_000 } }),
    view: (screen) =>
      h(
        "div.stack.form-page",
        h("header.heading", h("div", h("a.quiet", { href: href(section) }, sectionTitle), h("h1", title))),
        body(screen),
      ),
  };
}

export const addStream = formPage("Add a stream", "streams", "Streams", (screen) => settingsForm(screen, "stream", {}));

export const addStreamer = formPage("Add a streamer", "fleet", "Fleet", (screen) =>
  settingsForm(screen, "streamer", { approved: true }),
);

const link = (page, text) => h("a.button", { href: href(page) }, text);

export const addStreamLinks = () => [link("add-stream", "Add stream"), link("import", "Import")];
export const addStreamerLink = () => link("add-streamer", "Add streamer");
