// The controls of a form. Each takes a field, what it holds now, a function that changes that, and the form.

import { h } from "./dom.js";
import { sourceTest } from "./source-test.js";

const PLAIN = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/** A field with its label, its hint and what is wrong with it. `form` has `draft` and `screen` for a list of sources. */
export function labelled(field, typed, change, { faults = [], changed = false, ...form } = {}) {
  const { path, label, hint, control = "line", wide, blank } = field;
  const about = { id: path, "aria-describedby": `${path}-about`, "aria-invalid": faults.length > 0 && "true" };
  const made = CONTROLS[control](field, typed, change, about, form);
  const notes = h(
    "div",
    { id: `${path}-about`, "data-key": "about" },
    faults.map((fault) => h("p.error", fault)),
    hint && h("small", hint),
  );
  const classes = `field.${changed ? "changed" : ""}.${wide || blank ? "wide" : ""}`;
  if (blank) return h(`fieldset.${classes}`, { "data-key": path }, h("legend", label), made, notes);
  const named = control === "checkbox" ? h("label.check", made, label) : [h("label", { for: path }, label), made];
  return h(`div.${classes}`, { "data-key": path }, named, notes);
}

const input = (value, change, attributes) =>
  h("input", { value, oninput: ({ target }) => change(target.value), ...PLAIN, ...attributes });

const CONTROLS = {
  line: ({ placeholder, inputmode }, typed, change, about) => input(typed, change, { placeholder, inputmode, ...about }),

  lines: ({ placeholder }, value, change, about) =>
    h("textarea", { value, rows: 3, placeholder, oninput: ({ target }) => change(target.value), ...PLAIN, ...about }),

  checkbox: (_, checked, change, about) =>
    h("input", { type: "checkbox", checked, oninput: ({ target }) => change(target.checked), ...about }),

  select({ options }, typed, change, about) {
    const option = ([value, title]) => h("option", { value, selected: value === typed }, title);
    const known = Object.hasOwn(options, typed) ? options : { ...options, [typed]: typed };
    return h("select", { oninput: ({ target }) => change(target.value), ...about }, Object.entries(known).map(option));
  },

  sources(field, typed, change, about, form) {
    return rows("source", field, typed.length ? typed : [field.blank], change, about, (row, set, name, first) => {
      const test = sourceTest(form, row, name);
      const attributes = { "aria-label": name, placeholder: "rtsp://user:password@host/path", inputmode: "url" };
      return [input(row.url, (url) => set({ url }), { ...attributes, ...first }), test.button, test.result];
    });
  },

  renditions(field, typed, change, about) {
    return rows("rendition", field, typed, change, about, (row, set, name, first) => {
      const number = (key, part, placeholder, more) =>
        input(row[key], (text) => set({ [key]: text }), {
          "aria-label": `${name} ${part}`,
          inputmode: "numeric",
          placeholder,
          ...more,
        });
      return [
        h(
          "div.pair",
          number("height", "height", "720", first),
          "pixels high, at",
          number("video_kbps", "bitrate", "2500"),
          "kbit/s",
        ),
      ];
    });
  },
};

/** A list whose order matters. `cells` gives a row's inputs, and perhaps a button and something to show below it. */
function rows(noun, { path, blank }, list, change, about, cells) {
  const idOf = (index) => (index ? `${path}-${index}` : path);
  // The button that was pressed may be gone, and the keyboard must not lose its place.
  const rearrange = (next, index) => {
    change(next);
    (document.getElementById(idOf(index)) ?? document.getElementById(`${path}-add`)).focus();
  };
  const button = (text, label, onclick) => h("button", { type: "button", "aria-label": label, onclick }, text);
  const line = (row, index) => {
    const name = `${noun[0].toUpperCase()}${noun.slice(1)} ${index + 1}`;
    const set = (part) => change(list.with(index, { ...row, ...part }));
    const [inputs, action, below] = cells(row, set, name, { ...about, id: idOf(index) });
    const up = () => rearrange(list.toSpliced(index - 1, 2, row, list[index - 1]), index - 1);
    return h(
      "div.entry",
      inputs,
      action,
      index > 0 && button("Move up", `Move up ${noun} ${index + 1}`, up),
      button("Remove", `Remove ${noun} ${index + 1}`, () => rearrange(list.toSpliced(index, 1), index)),
      below,
    );
  };
  const onclick = () => rearrange([...list, blank], list.length);
  return h("div.entries", list.map(line), h("button", { type: "button", id: `${path}-add`, onclick }, `Add ${noun}`));
}
