// The form that adds, edits or deletes a stream or a streamer. Only the fields that were changed are sent.

import { labelled } from "./controls.js";
import { h } from "./dom.js";
import { Draft } from "./draft.js";
import { SECTIONS, fieldsOf } from "./fields.js";
import { review } from "./review.js";
import { href } from "./routes.js";
import { card } from "./widgets.js";

const LISTS = { stream: "streams", streamer: "fleet" };
const DELETE_NOTES = {
  stream: "Its recordings are deleted when the grace period ends.",
  streamer: "Its work moves elsewhere. If its agent still reports, it is listed again and waits for approval.",
};

/** An `entity` with no name is a new one. */
export function settingsForm(screen, noun, entity) {
  const isNew = !entity.name;
  const fields = fieldsOf(noun).filter(({ path }) => isNew || path !== "name");
  const draft = (screen.draft ??= new Draft(fields));
  draft.follow(entity);

  const control = (field) => {
    const change = (typed) => {
      draft.type(field, typed);
      screen.draw();
    };
    const faults = draft.faults.filter(({ path }) => path === field.path).map(({ text }) => text);
    return labelled(field, draft.typed(field), change, { faults, changed: draft.isChanged(field), draft, screen });
  };
  const section = ({ title, fields: its }) => {
    const grid = h("div.fields", its.filter((field) => fields.includes(field) && draft.applies(field)).map(control));
    const mark = its.some((field) => draft.isChanged(field)) && h("small", " changed");
    return title ? h("details", h("summary", title, mark), grid) : grid;
  };
  const onsubmit = (event) => {
    event.preventDefault();
    submit(screen, noun, draft);
  };
  const discard = () => {
    screen.draft = null;
    screen.draw();
  };
  const unchanged = !draft.changed.length;
  const form = h(
    "form.settings",
    { onsubmit },
    SECTIONS[noun].map(section),
    h(
      "footer",
      h("button", { type: "button", disabled: unchanged, onclick: discard }, "Discard"),
      h("button.primary", { disabled: unchanged }, "Preview"),
    ),
  );
  return card("Settings", !isNew && deleteButton(screen, noun, entity), form);
}

function submit(screen, noun, draft) {
  const refused = (faults) => {
    draft.faults = faults;
    screen.draw();
    for (const each of document.querySelectorAll("details:has([aria-invalid])")) each.open = true;
  };
  // Errors number the rows that are sent, so the empty ones must leave the form too.
  for (const field of draft.changed) if (field.filled) draft.type(field, draft.typed(field).filter(field.filled));
  const mistyped = draft.changed
    .map((field) => [field, field.fault?.(draft.typed(field))])
    .filter(([, fault]) => fault)
    .map(([{ path, label }, fault]) => ({ path, text: `${label}: ${fault}` }));
  const edit = { noun, name: draft.entity.name, ...draft.changes() };
  if (!edit.name) mistyped.push({ path: "name", text: "Name: is required" });
  refused(mistyped);
  if (mistyped.length) return document.querySelector("[aria-invalid]")?.focus();

  if (draft.entity.name) return review(screen, edit, { began: draft.etag, refused, saved: () => (screen.draft = null) });
  const saved = () => (location.hash = href(noun, edit.name));
  review(screen, { ...edit, action: "create" }, { verb: "Add", done: "Added", refused, saved });
}

function deleteButton(screen, noun, { name, etag }) {
  const saved = () => (location.hash = href(LISTS[noun]));
  const options = { verb: "Delete", done: "Deleted", note: DELETE_NOTES[noun], began: etag, saved };
  const onclick = () => review(screen, { noun, name, action: "delete" }, options);
  return h("button", { type: "button", onclick }, `Delete ${noun}`);
}
