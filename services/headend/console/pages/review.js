// The one way to save an edit: through its preview.

import { write } from "./api.js";
import { h, show } from "./dom.js";
import { moveCells, moves, reasons, role, unmetTable } from "./layout.js";
import { notice, quiet, table, toast } from "./widgets.js";
import { capital, count, number, sentence } from "./format.js";

const dialog = document.getElementById("review");
const HARMLESS = ["WARNING_KIND_UNKNOWN_LABEL"];

let latest; // an answer to an earlier review must not be drawn over a later one

/** `edit` is `{noun, name, settings}`. `names` says what to call each setting. */
export function review(screen, edit, { verb = "Save", note = "", names = {}, saved = () => {} }) {
  const mine = (latest = Symbol());

  function draw({ preview, problem, busy }) {
    if (mine !== latest) return;
    const harmful = preview?.warnings.some((warning) => !HARMLESS.includes(warning.kind));
    const button = { disabled: !preview || busy || !screen.canEdit, onclick: () => save(preview) };
    show(
      dialog,
      h("header", h("h2", { id: "review-title" }, `${verb === "Save" ? "Edit" : verb} ${edit.name}`)),
      h(
        "div.body",
        note && h("p.text", note),
        problem && notice("bad", sentence(problem)),
        preview
          ? [differences(edit.settings, preview.before, names), effects(preview)]
          : busy && h("p.empty", "Working out what would follow…"),
      ),
      h(
        "footer",
        quiet(screen.canEdit ? "Nothing has changed yet." : "A read-only token can preview, and cannot save."),
        h("button", { onclick: () => dialog.close() }, "Cancel"),
        h(`button.${harmful ? "danger" : "primary"}`, button, harmful ? `${verb} anyway` : verb),
      ),
    );
  }

  async function load(problem) {
    draw({ problem, busy: true });
    try {
      draw({ problem, preview: await write("preview", edit) });
    } catch (error) {
      draw({ problem: error.message });
    }
  }

  async function save(preview) {
    draw({ preview, busy: true });
    try {
      await write("save", { ...edit, etag: preview.etag, harm: preview.harm });
    } catch (error) {
      if (error.status === 412)
        return load(`someone else edited this ${edit.noun}, so nothing was saved. Here is a new preview`);
      if (error.status === 409) return load(`${error.message}, so nothing was saved. Here is a new preview`);
      const unsure = error.status === 0 || error.status >= 500;
      return draw({ preview, problem: error.message + (unsure ? ". The edit may or may not be saved" : "") });
    }
    saved();
    if (mine === latest) dialog.close();
    toast(`Saved ${edit.name}.`);
    screen.refresh();
  }

  load();
  dialog.showModal();
}

addEventListener("hashchange", () => dialog.close());

function differences(settings, before, names) {
  const shown = (value) =>
    typeof value === "boolean" ? (value ? "yes" : "no") : [value ?? ""].flat().join(", ") || quiet("not set");
  const row = ([path, value]) => [names[path] ?? capital(path), h("del", shown(before[path])), h("ins", shown(value))];
  const differing = Object.entries(settings).filter(([path, value]) => value !== before[path]);
  return table(["Setting", "Now", "After"], differing.map(row));
}

function effects(preview) {
  const { warnings, changes, later_changes, unmet_demands, staying_roles, staying_archives, omitted } = preview;
  const more = (left, noun) => left > 0 && h("p.text.quiet", `And ${count(left, `more ${noun}`)}.`);
  const row = (move) => [move.stream, ...moveCells(move, String)];
  const moveTable = (rows) => table(["Stream", "Role", "Change", "Cause"], moves(rows).map(row));
  const staying = (each) => [each.stream, role(each.role), reasons(each.reasons)];
  return [
    warnings.map(warning),
    h("h3", "What would follow"),
    changes.length ? moveTable(changes) : h("p.text", later_changes.length ? "Nothing moves yet." : "Nothing moves."),
    more(omitted.changes, "change"),
    later_changes.length > 0 && [
      h("h3", `By ${new Date(preview.later_time).toLocaleString()}, when the hold after an earlier relief has ended`),
      moveTable(later_changes),
    ],
    more(omitted.later_changes, "change"),
    (staying_roles.length > 0 || staying_archives > 0) && h("h3", "What would stay"),
    staying_roles.length > 0 && table(["Stream", "Role", "Streamers turned down"], staying_roles.map(staying)),
    more(omitted.staying_roles, "role"),
    staying_archives > 0 && h("p.text", `${count(staying_archives, "archive")} would stay on its disks.`),
    unmet_demands.length > 0 && [h("h3", "What would be unmet"), unmetTable(unmet_demands)],
    more(omitted.unmet_demands, "unmet demand"),
  ];
}

function warning({ kind, count: all, examples }) {
  const more = all > examples.length && h("b", `And ${number(all - examples.length)} more like these.`);
  return notice(
    HARMLESS.includes(kind) ? "warn" : "bad",
    examples.map((text) => h("span", sentence(text))),
    more,
  );
}
