// The browser's trips to the OpenID Connect provider: to sign in, back with a code, and to sign out.

import { signInStep } from "./api.js";
import { dropToken, keepProviderTokens, renewal, token } from "./session.js";

const ATTEMPT = "headend-sign-in";
// After a sign-out or a refusal, the provider must ask who is there, even if it remembers someone.
const ASK_AGAIN = "headend-ask-again";

export async function goToProvider() {
  const { url, ...attempt } = await signInStep("begin", { ask_again: Boolean(localStorage.getItem(ASK_AGAIN)) });
  sessionStorage.setItem(ATTEMPT, JSON.stringify({ ...attempt, page: location.hash }));
  location.assign(url);
}

/** Finishes the sign-in if the provider has just sent the browser back. Returns what went wrong, if anything. */
export async function returnFromProvider() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return "";
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT));
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, "", `/${attempt?.page ?? ""}`);
  if (attempt?.state !== answer.get("state")) return "that sign-in was not begun in this tab: sign in again";
  if (!answer.has("code")) {
    return `the sign-in provider refused: ${answer.get("error_description") ?? answer.get("error") ?? "it gave no code"}`;
  }
  try {
    const { verifier, nonce } = attempt;
    keepProviderTokens(await signInStep("finish", { code: answer.get("code"), verifier, nonce }));
    localStorage.removeItem(ASK_AGAIN);
    return "";
  } catch (error) {
    if (error.status === 403) localStorage.setItem(ASK_AGAIN, "yes");
    return error.message;
  }
}

/** Forgets the token at once, then ends the session at the provider. `leaving` says that the browser goes there. */
export async function signOut() {
  const [old, fromProvider] = [token(), renewal()];
  dropToken();
  if (!fromProvider) return {};
  localStorage.setItem(ASK_AGAIN, "yes");
  try {
    const { url } = await signInStep("end", { token: old, refresh_token: fromProvider.refreshToken });
    if (url) location.assign(url);
    return { leaving: Boolean(url) };
  } catch (error) {
    return { problem: `you are signed out here, but not at the provider: ${error.message}` };
  }
}
