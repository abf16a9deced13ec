// The form that asks for a token, and offers the OpenID Connect provider if there is one.

import { signInProvider } from "./api.js";
import { h } from "./dom.js";
import { goToProvider } from "./oidc.js";
import { keepToken } from "./session.js";
import { notice } from "./widgets.js";
import { sentence } from "./format.js";

export async function signIn(parent, problem, proceed) {
  const provider = await signInProvider().catch(() => "");
  const onclick = () => goToProvider().catch((error) => signIn(parent, error.message, proceed));
  const toProvider = provider && h("button.primary", { type: "button", onclick }, `Sign in with ${provider}`);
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
      toProvider,
      h("div.field", h("label", { for: "token" }, "Token"), input),
      h(provider ? "button" : "button.primary", "Sign in"),
      h("p.quiet", "Use a token from ", h("code", "headend token create"), "."),
    ),
  );
  (toProvider || input).focus();
}
