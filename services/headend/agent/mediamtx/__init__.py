"""Runs MediaMTX with the paths of the plan, and observes what it does with them.

`server` writes the paths to MediaMTX's `config_file`, reads their state from its API, and takes their errors from its
log (`log_parser`). If MediaMTX exits over its config, `config_bisect` finds the paths at fault. `auth_server` answers
its access checks. `probes` and `first_segments` observe what a switch between ingests waits for.

Invariants:

- Paths reach MediaMTX through its file alone, and count as applied once its API lists that file's marker path.
- A path that MediaMTX rejects fails alone. The other streams run.
- MediaMTX never deletes a recording.
- Only `log_parser` and `error_causes` know the wording of the log. Errors are redacted before they leave this package.
"""
