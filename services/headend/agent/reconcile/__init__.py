"""What the agent decides. Nothing here reads a clock, a file or a socket."""
