// What this tab is signed in with: a token of Headend's, or one from the OpenID Connect provider with the means to
// renew it. It lives in this tab alone, and travels in a header that no other site can set.

const TOKEN = "headend-token";
const RENEWAL = "headend-renewal";
const RENEW_AHEAD_SECONDS = 60;

export const token = () => sessionStorage.getItem(TOKEN);
export const hasToken = () => Boolean(token());

/** `{refreshToken, renewAt, expiresAt}` for a token from the provider, and otherwise null. */
export const renewal = () => JSON.parse(sessionStorage.getItem(RENEWAL));

export function keepToken(text) {
  dropToken();
  sessionStorage.setItem(TOKEN, text);
}

export function keepProviderTokens({ token, refresh_token: refreshToken, seconds }) {
  const expiresAt = Date.now() + seconds * 1000;
  const renewAt = expiresAt - Math.min(RENEW_AHEAD_SECONDS, seconds / 2) * 1000;
  keepToken(token);
  sessionStorage.setItem(RENEWAL, JSON.stringify({ refreshToken, renewAt, expiresAt }));
}

export function dropToken() {
  sessionStorage.removeItem(TOKEN);
  sessionStorage.removeItem(RENEWAL);
}
