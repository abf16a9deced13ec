// Has a streamer try a source as it stands in the form, and shows a frame with its codecs, or the error.

import { write } from "./api.js";
import { h } from "./dom.js";
import { faultsOf } from "./fields.js";
import { notice, quiet } from "./widgets.js";
import { sentence } from "./format.js";

const OPTIONS = "source_options.";

/** A result belongs to exactly what was tested, so it goes away when the source or an option is changed. */
export function sourceTest({ screen, draft }, row, name) {
  const options = draft.fields.filter(({ path }) => path.startsWith(OPTIONS));
  const url = row.url.trim();
  const body = {
    name: draft.entity.name ?? "",
    source: row.replaces === null ? url : { ...row, url },
    source_options: Object.fromEntries(options.map(({ path }) => [path.slice(OPTIONS.length), draft.value(path)])),
    namespace: draft.value("namespace"),
    labels: draft.value("labels"),
  };
  const key = JSON.stringify(body);
  const result = draft.tests.get(key);

  async function onclick() {
    if (result?.busy) return;
    const mistyped = options.find((field) => field.fault?.(draft.typed(field)));
    if (mistyped) draft.tests.set(key, { error: `${mistyped.label}: ${mistyped.fault(draft.typed(mistyped))}` });
    else {
      draft.tests.set(key, { busy: true });
      screen.draw();
      const refused = (error) => ({ error: faultsOf("stream", error.message)[0].text.replace(/^Sources/, name) });
      draft.tests.set(key, await write("test-source", body).catch(refused));
    }
    screen.draw();
  }

  const title = !screen.canEdit && "A read-only token cannot test a source.";
  return {
    button: h("button", { type: "button", disabled: !url || !screen.canEdit, title, onclick }, "Test source"),
    result: h("div.source-test", { role: "status", "data-key": "test" }, result && shown(result, name)),
  };
}

function shown({ busy, frame, in_words, warnings = [], error, streamer }, name) {
  if (busy) return quiet("A streamer is trying it…");
  return [
    frame && h("img", { src: frame, alt: `A frame from ${name.toLowerCase()}` }),
    in_words?.video && h("p", "Video: ", in_words.video),
    in_words?.sound && h("p", "Sound: ", in_words.sound),
    error && notice("bad", sentence(error)),
    warnings.map(({ message, cure }) => notice("warn", sentence(message), cure && ` Cure: ${cure}`)),
    streamer && quiet(`Tested on ${streamer}.`),
  ];
}
