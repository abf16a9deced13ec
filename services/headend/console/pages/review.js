// The one way to save an edit: through its preview.

import { write } from "./api.js";
import { h, show } from "./dom.js";
import { faultsOf, nameOf } from "./fields.js";
import { moveCells, moves, reasons, role, unmetTable } from "./layout.js";
import { notice, quiet, table, toast } from "./widgets.js";
import { count, number, sentence } from "./format.js";

const dialog = document.getElementById("review");
const HARMLESS = ["WARNING_KIND_UNKNOWN_LABEL", "WARNING_KIND_ARCHIVE_TOO_SMALL", "WARNING_KIND_SHARED_ZONE"];
const UNSURE = "The edit may or may not be saved. Trying again is safe";

let latest; // an answer to an earlier review must not be drawn over a later one
let unanswered; // the last save that got no answer, so that it is repeated with its request id also after a Cancel

/**
 * `edit` is the body of the preview. `began` is the etag from when editing began, `reword` adapts each line from the
 * server, and `refused` gets the faults of an edit that is not valid.
 */
export function review(screen, edit, options) {
  const { verb = "Save", done = "Saved", subject = edit.name, note, began, routes = ["preview", "save"] } = options;
  const { saved = () => {}, refused = () => {}, reword = String } = options;
  const mine = (latest = Symbol());
  const key = JSON.stringify([edit, began]);

  function draw({ preview, problems = [], busy }) {
    if (mine !== latest) return;
    const harmful = preview?.warnings.some((warning) => !HARMLESS.includes(warning.kind));
    const idle = preview && !preview.differences.length && edit.action !== "create";
    const overtaken = preview && !idle && !problems.length && began && began !== preview.etag;
    const disabled = !preview || idle || !screen.canEdit;
    // A button that is disabled while it has the focus loses it, so one that is busy only says so.
    const button = { disabled, "aria-disabled": busy && "true", onclick: () => busy || save(preview) };
    const tone = harmful || edit.action === "delete" ? "danger" : "primary";
    const state = unanswered?.key === key ? "" : "Nothing has changed yet.";
    show(
      dialog,
      h("header", h("h2", { id: "review-title" }, `${verb === "Save" ? "Edit" : verb} ${subject}`)),
      h(
        "div.body",
        note && h("p.text", note),
        problems.length > 0 && notice("bad", lines(problems)),
        overtaken && notice("warn", `Someone else edited this ${edit.noun} since you began. ${overtakenAdvice(edit)}`),
        preview?.counts && h("p.text", importCounts(preview.counts)),
        preview?.notes?.length > 0 && notice("warn", lines(preview.notes.map(reword))),
        idle && h("p.text", "Nothing would change: this is what is stored already."),
        preview && !idle && [differences(edit, preview), effects(preview)],
        !preview && busy && h("p.empty", "Working out what would follow…"),
      ),
      h(
        "footer",
        quiet(screen.canEdit ? state : "A read-only token can preview, and cannot save."),
        h("button", { onclick: () => dialog.close() }, "Cancel"),
        h(`button.${tone}`, button, harmful ? `${verb} anyway` : verb),
      ),
    );
  }

  function explained(error) {
    const faults = faultsOf(edit.noun, error.message.split("\n").map(reword).join("\n"), edit);
    if (error.status === 400 && mine === latest) refused(faults);
    return faults.map(({ text }) => text);
  }

  async function load(...problems) {
    draw({ problems, busy: true });
    try {
      draw({ problems, preview: { ...(await write(routes[0], edit)), request_id: requestId() } });
    } catch (error) {
      draw({ problems: explained(error) });
    }
  }

  async function save(preview) {
    draw({ preview, busy: true });
    const { etag, harm, request_id } = preview;
    let answer;
    try {
      answer = await write(routes[1], { ...edit, etag, harm, request_id });
    } catch (error) {
      if (error.status === 0 || error.status >= 500) {
        unanswered = { key, preview };
        return draw({ preview, problems: [error.message, UNSURE] });
      }
      if (error.status !== 429) unanswered = null;
      const what = edit.name ? `this ${edit.noun}` : "streams meanwhile";
      if (error.status === 412) return load(`someone else edited ${what}, so nothing was saved. Here is a new preview`);
      if (error.status === 409) return load(`${error.message}, so nothing was saved. Here is a new preview`);
      return draw({ preview, problems: explained(error) });
    }
    unanswered = null;
    // A button's edit, such as Cordon, is not someone else's to the form beside it.
    if (screen.draft?.etag === etag && answer.etag) screen.draft.etag = answer.etag;
    toast(`${done} ${subject}.`);
    if (mine === latest) dialog.close();
    if (screen.isOpen()) saved();
    screen.refresh();
  }

  // The same button may be pressed much later for a new reason, so only a form's save is taken up again.
  if (unanswered?.key === key && (began || edit.action === "create")) draw({ preview: unanswered.preview, problems: [UNSURE] });
  else load();
  dialog.showModal();
}

addEventListener("hashchange", () => dialog.close());

// `crypto.randomUUID` is missing from a page that is served without TLS.
const requestId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

const lines = (texts) => texts.map((text) => h("span", sentence(text)));

const overtakenAdvice = ({ action }) =>
  action === "delete" ? "Cancel to see their changes." : "Their changes are kept, but for those that this table replaces.";

const importCounts = ({ created, updated, unchanged }) =>
  `${count(created, "new stream")}, ${number(updated)} to update, ${number(unchanged)} unchanged.`;

function differences({ noun, name, action }, { differences: rows, omitted }) {
  const shown = (value, path) => {
    if (typeof value === "boolean") return value ? "yes" : "no";
    if (Array.isArray(value)) return value.map((each) => (each.height ? rendition(each) : each)).join(", ") || shown();
    if (value?.constructor !== Object) return String(value ?? "") || quiet("not set");
    const given = Object.entries(value).filter(([, each]) => each !== null && each.length !== 0);
    return given.map(([key, each]) => h("div", `${nameOf(noun, `${path}.${key}`) ?? key}: `, shown(each)));
  };
  const cells = ({ action, field, before, after, hidden, title }) => {
    if (!field) return action === "create" ? ["New", "", h("bdi", title)] : ["Deleted", "", ""];
    const [old, now] = [before, after].map((value) => (field === "dvr" || field === "transcode" ? (value ?? false) : value));
    const secret = hidden.length > 0 && quiet(` with another ${hidden.join(" and ")}`);
    return [nameOf(noun, field) ?? field, h("del", shown(old, field)), [h("ins", shown(now, field)), secret]];
  };
  const stream = (row) => [row.name, row.place && quiet(` ${row.place}`)];
  if (name && (action === "delete" || !rows.length)) return null;
  return [
    name
      ? table(["Setting", action === "create" ? "Default" : "Now", "After"], rows.map(cells))
      : action === "delete"
        ? table(["Stream"], rows.map((row) => [row.name]))
        : table(["Stream", "Setting", "Now", "After"], rows.map((row) => [stream(row), ...cells(row)])),
    omitted.differences > 0 && h("p.text.quiet", `And ${number(omitted.differences)} more.`),
  ];
}

const rendition = ({ height, video_kbps }) => `${height} pixels at ${video_kbps} kbit/s`;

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
