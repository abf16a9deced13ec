// Selecting streams in the list, and changing all of them in one write. A selection outlives paging and searching.

import { read } from "./api.js";
import { h } from "./dom.js";
import { words } from "./field-types.js";
import { review } from "./review.js";
import { toast } from "./widgets.js";
import { count, number, sentence } from "./format.js";

const MAX_SELECTED = 1_000;

const selection = (screen) => (screen.selection ??= { names: new Set(), labels: "" });
const namesIn = ({ streams }) => streams.map(({ stream }) => stream.name);

function box(screen, names, label) {
  const selected = selection(screen).names;
  const oninput = ({ target }) => {
    for (const name of names) selected[target.checked ? "add" : "delete"](name);
    screen.draw();
  };
  const checked = names.every((name) => selected.has(name));
  // With the key, a click or the focus cannot pass to another stream when the rows shift.
  return h("input", { type: "checkbox", "aria-label": label, "data-key": label, checked, oninput });
}

export const selectable = (screen, name, cell) => h("span.selectable", box(screen, [name], `Select ${name}`), cell);

export const selectPage = (screen, cell) =>
  h("span.selectable", box(screen, namesIn(screen.data.main), "Select this page"), cell);

export function selectionBar(screen) {
  const current = selection(screen);
  if (!current.names.size) return null;
  const names = [...current.names].sort();
  const labels = words.parse(current.labels);
  const clear = () => {
    screen.selection = null;
    screen.draw();
  };
  const button = (text, onclick, disabled) => h("button", { type: "button", disabled, onclick }, text);
  const action = (text, edit, options, disabled) => {
    const subject = count(names.length, "stream");
    const onclick = () => review(screen, { noun: "stream", names, ...edit }, { ...options, subject, saved: clear });
    return button(text, onclick, disabled || names.length > MAX_SELECTED);
  };
  const oninput = ({ target }) => {
    current.labels = target.value;
    screen.draw();
  };
  const { total_size, streams } = screen.data.main;
  const note = "Their recordings are deleted when the grace period ends.";
  return h(
    "div.selection",
    { role: "group", "aria-label": "Selected streams", "data-key": "selection" },
    h(
      "div.row",
      h("b", `${number(names.length)} selected`),
      names.length > MAX_SELECTED && h("span.error", `The limit is ${number(MAX_SELECTED)}.`),
      button("Clear", clear),
      total_size > streams.length &&
        total_size <= MAX_SELECTED &&
        button(`Select all ${number(total_size)}`, () => selectAll(screen, current)),
    ),
    h(
      "div.row",
      h("input", { "aria-label": "Labels", placeholder: "Labels", autocapitalize: "off", value: current.labels, oninput }),
      action("Add labels", { add_labels: labels }, {}, !labels.length),
      action("Remove labels", { remove_labels: labels }, {}, !labels.length),
    ),
    h(
      "div.row",
      action("Disable", { settings: { disabled: true } }, { verb: "Disable", done: "Disabled" }),
      action("Enable", { settings: { disabled: false } }, { verb: "Enable", done: "Enabled" }),
      action("Delete", { action: "delete" }, { verb: "Delete", done: "Deleted", note }),
    ),
  );
}

async function selectAll(screen, current) {
  const { search } = screen.query;
  const names = [];
  try {
    let page = "";
    do {
      const answer = await read("streams", { search, page });
      names.push(...namesIn(answer));
      page = answer.next_page_token;
    } while (page && names.length <= MAX_SELECTED);
  } catch (error) {
    return toast(sentence(error.message));
  }
  for (const name of names) current.names.add(name);
  if (document.querySelector(".selection")) screen.draw();
}
