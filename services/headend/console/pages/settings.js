// The form that edits a stream or a streamer. What is typed lives in `screen.draft`, so updates leave it alone,
// and only the fields that were changed are sent.

import { h } from "./dom.js";
import { review } from "./review.js";
import { card } from "./widgets.js";

export const text = { parse: (typed) => typed.trim() };
export const wholeNumber = numeric("numeric", String.raw`\s*\d*\s*`, "Digits alone, such as 1500");
export const decimal = numeric("decimal", String.raw`\s*(\d+(\.\d+)?)?\s*`, "A number, such as 85 or 87.5");

export const NAMESPACE = { path: "namespace", label: "Namespace", ...text, placeholder: "None" };
export const LABELS = {
  path: "labels",
  label: "Labels",
  parse: (typed) => [...new Set(typed.split(/[\s,]+/).filter(Boolean))],
  hint: "Such as: east, required_gpu, preferred_fast",
};

function numeric(inputmode, pattern, title) {
  return { parse: (typed) => (typed.trim() ? Number(typed) : null), attributes: { inputmode, pattern, title } };
}

const written = (value) => [value ?? ""].flat().join(", ");

export function settingsForm(screen, noun, entity, fields) {
  const stored = ({ path }) => written(path.split(".").reduce((holder, key) => holder?.[key], entity));
  const edited = (field) => field.parse(screen.draft[field.path]) ?? field.unset ?? null;
  const changed = fields.filter((field) => field.path in screen.draft && written(edited(field)) !== stored(field));
  const discard = () => {
    screen.draft = {};
    screen.draw();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const settings = Object.fromEntries(changed.map((field) => [field.path, edited(field)]));
    const names = Object.fromEntries(fields.map((field) => [field.path, field.label]));
    review(screen, { noun, name: entity.name, settings }, { names, saved: () => (screen.draft = {}) });
  };
  const form = h(
    "form",
    { onsubmit },
    h(
      "div.fields",
      fields.map((field) => input(screen, field, stored(field), changed.includes(field))),
    ),
    h(
      "footer",
      h("button", { type: "button", disabled: !changed.length, onclick: discard }, "Discard"),
      h("button.primary", { disabled: !changed.length }, "Preview"),
    ),
  );
  return card("Settings", null, form);
}

function input(screen, { path, label, hint, placeholder, locked, attributes }, stored, changed) {
  const oninput = ({ target }) => {
    screen.draft[path] = target.value;
    screen.draw();
  };
  const value = screen.draft[path] ?? stored;
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return h(
    `div.field.${changed ? "changed" : ""}`,
    h("label", { for: path }, label),
    h("input", { id: path, value, placeholder, disabled: locked, oninput, ...plain, ...attributes }),
    hint && h("small", hint),
  );
}
