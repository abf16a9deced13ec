// The form that asks for a token.

import { keepToken } from "./api.js";
import { h } from "./dom.js";
import { notice } from "./widgets.js";
import { sentence } from "./format.js";

export function signIn(parent, problem, proceed) {
  const input = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    const token = input.value.trim();
    if (!/^[!-~]+$/.test(token)) return signIn(parent, "a token is ASCII text with no spaces", proceed);
    keepToken(token);
    proceed();
  };
  parent.replaceChildren(
    h(
      "form.card.sign-in",
      { onsubmit },
      h("h1", "Sign in"),
      problem && notice("bad", sentence(problem)),
      h("div.field", h("label", { for: "token" }, "Token"), input),
      h("button.primary", "Sign in"),
      h("p.quiet", "Use a token from ", h("code", "headend token create"), "."),
    ),
  );
  input.focus();
}
