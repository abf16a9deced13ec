"""Where a server listens, and so where a client looks for it, unless a flag says otherwise."""

DEFAULT_LISTEN = "127.0.0.1:7400"
DEFAULT_HTTP = "127.0.0.1:7480"
