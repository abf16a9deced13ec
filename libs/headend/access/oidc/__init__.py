"""Accepts the tokens of an OpenID Connect provider.

`settings` reads the file that names the provider and maps a claim to roles. `provider` keeps the provider's addresses
and public keys. `verifier` checks a token against those keys, and `claims` turns what it says into a caller.

Invariants:

- Only the issuer in the settings is ever asked for keys. Nothing in a token names an address that is called.
- Checking a token with a known key needs no I/O, so it goes on while the provider is down.
- A token whose key cannot be looked up is answered with UNAVAILABLE, never UNAUTHENTICATED.
"""
