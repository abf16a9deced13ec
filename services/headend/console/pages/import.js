// The page that imports a CSV sheet or an M3U playlist. The server reads the file's bytes, as `headend import` does.

import { formPage } from "./add.js";
import { labelled } from "./controls.js";
import { h } from "./dom.js";
import { oneOf, text, yesOrNo } from "./field-types.js";
import { faultsOf } from "./fields.js";
import { review } from "./review.js";
import { href } from "./routes.js";
import { card, notice } from "./widgets.js";
import { number } from "./format.js";

const MAX_IMPORT_BYTES = 750_000;

const lines = {
  control: "lines",
  shown: () => "",
  parse: (typed) => typed.split("\n").flatMap((line) => line.trim() || []),
};
const ENCODINGS = {
  "": "Unicode (UTF-8 or UTF-16)",
  cp1252: "Western European (cp1252)",
  cp1250: "Central European (cp1250)",
  cp1251: "Cyrillic (cp1251)",
  cp1253: "Greek (cp1253)",
  cp1254: "Turkish (cp1254)",
  cp1255: "Hebrew (cp1255)",
  cp1256: "Arabic (cp1256)",
  cp1257: "Baltic (cp1257)",
  cp1258: "Vietnamese (cp1258)",
  cp874: "Thai (cp874)",
  gbk: "Simplified Chinese (gbk)",
  cp950: "Traditional Chinese (cp950)",
  cp932: "Japanese (cp932)",
  cp949: "Korean (cp949)",
  mac_roman: "Western European, old Mac",
};
// `flag` is the command's name for the option, which the server's messages use.
const OPTIONS = [
  { path: "prefix", flag: "prefix", label: "Name prefix", ...text, placeholder: "depot/" },
  { path: "name_pattern", flag: "name", label: "Name pattern", ...text, placeholder: "{Shop}/{Camera}" },
  {
    ...{ path: "set", flag: "set", label: "Shared settings", ...lines, placeholder: "dvr.retention=30d" },
    hint: "One FIELD=VALUE a line, for every entry that gives none.",
  },
  {
    ...{ path: "columns", flag: "column", label: "Column meanings", ...lines, placeholder: "Adresse=source" },
    hint: "One HEADING=FIELD a line, for headings that are not understood.",
  },
  { path: "encoding", flag: "encoding", label: "Encoding", ...oneOf(ENCODINGS), parse: String, wide: true },
  {
    ...{ path: "fallbacks", flag: "fallbacks", label: "Join fallbacks", ...yesOrNo },
    hint: "Entries with the same tvg-id become one stream.",
  },
  { path: "skip_invalid", flag: "skip-invalid", label: "Skip invalid entries", ...yesOrNo },
];

export default formPage("Import streams", "streams", "Streams", (screen) => {
  const draft = (screen.draft ??= { typed: {}, problem: "" });
  const typed = (option) => draft.typed[option.path] ?? option.shown();
  const update = (changes) => {
    Object.assign(draft, { problem: "" }, changes);
    screen.draw();
  };
  const control = (option) =>
    labelled(option, typed(option), (value) => update({ typed: { ...draft.typed, [option.path]: value } }));

  async function onsubmit(event) {
    event.preventDefault();
    const [file] = document.getElementById("file").files;
    if (!file) return update({ problem: "Choose a file first." });
    if (file.size > MAX_IMPORT_BYTES) {
      const advice = "Split it, or use the command headend import.";
      return update({ problem: `${file.name} is larger than ${number(MAX_IMPORT_BYTES)} bytes. ${advice}` });
    }
    // A browser refuses to read a file that was saved again after it was chosen.
    const bytes = await file.arrayBuffer().catch(() => null);
    if (!bytes) return update({ problem: `${file.name} has changed or moved: choose it again.` });
    update({});
    const content = btoa(Array.from(new Uint8Array(bytes), (byte) => String.fromCharCode(byte)).join(""));
    const options = Object.fromEntries(OPTIONS.map((option) => [option.path, option.parse(typed(option))]));
    review(
      screen,
      { noun: "stream", file: file.name, content, ...options },
      {
        ...{ verb: "Import", done: "Imported", subject: file.name, routes: ["preview-import", "save-import"] },
        reword: (message) => inFormWords(message, file.name),
        saved: () => (location.hash = href("streams", "", { search: options.prefix })),
      },
    );
  }

  const chooser = h(
    "div.field.wide",
    h("label", { for: "file" }, "File"),
    h("input", { type: "file", id: "file", oninput: () => update({}) }),
    h("small", `A CSV sheet of cameras or an M3U playlist, of at most ${number(MAX_IMPORT_BYTES)} bytes.`),
  );
  return card(
    "File and options",
    null,
    h("p.text", "Importing a file again updates the same streams, keeps what it does not give, and deletes nothing."),
    h(
      "form",
      { onsubmit },
      h("div.fields", chooser, OPTIONS.map(control)),
      draft.problem && notice("bad", draft.problem),
      !screen.canEdit && notice("warn", "A read-only token cannot import."),
      h("footer", h("button.primary", { disabled: !screen.canEdit }, "Preview")),
    ),
  );
});

/** Puts the form's names in place of the command's flags and the API's fields. */
function inFormWords(line, file) {
  const label = (flag) => OPTIONS.find((option) => option.flag === flag)?.label;
  const worded = line
    .replace(/^(prefix|columns): /, (_, path) => `${OPTIONS.find((option) => option.path === path).label}: `)
    .replace(/, as in --column /, ", as in ")
    .replace(/(?<!\S)--([a-z-]+)/g, (whole, flag) => (label(flag) ? `“${label(flag)}”` : whole));
  // An entry's fault reads "FILE: row 3, dvr.retention: …".
  const place = worded.startsWith(`${file}: `) && worded.slice(file.length).match(/^: (?:row|line) \d+, /)?.[0];
  return place ? file + place + faultsOf("stream", worded.slice(file.length + place.length))[0].text : worded;
}
