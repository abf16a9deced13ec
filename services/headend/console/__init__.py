"""Serves the web console, and the redirects that lead viewers and encoders to a stream.

The browser loads the static files in `pages` and polls `/console/api/NAME`. `service.py` maps each name to a function,
which calls the other services over gRPC and joins their answers into JSON. An edit is previewed first, and saved with
the etag of that preview. `sign_in.py` gets a browser its token from an OpenID Connect provider.

Invariants: the console keeps no state. A page's calls carry the user's own token, so the services decide what is
allowed. No camera's password reaches a browser. When a secondary call fails, the page shows the rest and says what is
missing.
"""
