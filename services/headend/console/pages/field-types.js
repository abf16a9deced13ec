// How a field's value goes between the API and a form. A type has:
//   shown(stored)   what the control starts with
//   parse(typed)    the API's value, where null stands for the default
//   fault(typed)    what is wrong with the typing, if the type can tell
//   control         the name of its control in controls.js, if it is not a line of text

const written = (stored) => String(stored ?? "");

export const text = { shown: written, parse: (typed) => typed.trim() };
export const wholeNumber = numeric("numeric", /^\d+$/, "must be digits alone, such as 1500");
export const signedNumber = numeric("text", /^-?\d+$/, "must be a whole number, such as 10 or -1");
export const decimal = numeric("decimal", /^(\d+(\.\d*)?|\.\d+)$/, "must be a number, such as 85 or 87.5");
export const yesOrNo = { control: "checkbox", shown: Boolean, parse: Boolean };

export const words = {
  shown: (stored) => (stored ?? []).join(", "),
  parse: (typed) => [...new Set(typed.split(/[\s,;，、；]+/).filter(Boolean))],
};

export const duration = { shown: durationText, parse: (typed) => typed.trim() || null };

/** `options` are titles by value. The first is the default. */
export function oneOf(options) {
  const shown = (stored) => (stored && !stored.endsWith("_UNSPECIFIED") ? stored : Object.keys(options)[0]);
  return { control: "select", options, shown, parse: (typed) => typed || null };
}

/** A row remembers the stored source that it began as, so that the server can put back what the mask hides. */
export const sources = {
  control: "sources",
  blank: { url: "", replaces: null },
  shown: (stored) => (stored ?? []).map((url, replaces) => ({ url, replaces, shown: url })),
  filled: (row) => row.url.trim(),
  parse: (rows) => rows.filter(sources.filled).map((row) => ({ ...row, url: row.url.trim() })),
};

export const renditions = {
  control: "renditions",
  blank: { height: "", video_kbps: "" },
  shown: (stored) => (stored ?? []).map((each) => mapValues(each, written)),
  filled: (row) => Object.values(row).join("").trim(),
  parse: (rows) => rows.filter(renditions.filled).map((row) => mapValues(row, wholeNumber.parse)),
  fault: (rows) =>
    rows.filter(renditions.filled).some((row) => Object.values(row).some((typed) => !/^\s*\d+\s*$/.test(typed))) &&
    "each needs a height and a bitrate, in digits alone",
};

const mapValues = (row, convert) => Object.fromEntries(Object.entries(row).map(([key, each]) => [key, convert(each)]));

function numeric(inputmode, pattern, complaint) {
  return {
    inputmode,
    shown: written,
    parse: (typed) => (pattern.test(typed.trim()) ? Number(typed) : typed.trim() || null),
    fault: (typed) => typed.trim() && !pattern.test(typed.trim()) && complaint,
  };
}

/** "129600s" is "1d12h". Nothing is rounded, since a retention decides when recordings are deleted. */
function durationText(stored) {
  let left = parseFloat(stored ?? 0);
  let result = "";
  for (const [unit, size] of Object.entries({ d: 86_400, h: 3_600, m: 60 })) {
    if (left >= size) result += Math.floor(left / size) + unit;
    left %= size;
  }
  return result + (left ? `${Number(left.toFixed(6))}s` : "");
}
