"""Connects the agent to the control plane: its token, its config and its reports.

`credentials` provides the token. `config_follower` passes each config from the renderer to `desired_config`, which
derives the streams to run, and `config_saver` writes it to the `data_folder`. `reports` sends statuses to inventory.
`duplicate_check`, `deletion_permit` and `config_lease` decide how far the config may be trusted.

Invariants:

- An outage changes nothing that runs: the last config stays in force.
- A config from another cluster is never taken.
- A crash leaves the old saved config or the new one, never a mixture.
"""
