"""Checks that a planned move of an ingest to its standby is a handover. `cluster` is as the rule checker reads it."""

_PLANNED = ("no_fit", "stream_limit", "network_limit", "cpu_limit", "drain", "rebalance", "preempted")


def missing_handovers(cluster, changes, layouts):
    """Yield each planned move from a live ingest to its live standby on which the old ingest does not run on."""
    machines = {machine["name"]: machine for machine in cluster["streamers"]}

    def is_live(streamer, stream, role):
        machine = machines.get(streamer)
        status = machine and machine["approved"] and machine["status"]
        return status and status["connection"] == "online" and status["running"].get(stream) == role

    for change in changes:
        stream, old = change["stream"], change["streamer"]
        own = [each for each in changes if each["stream"] == stream and each["role"] == "ingest"]
        if len(own) != 2 or change not in own or change["action"] != "remove" or change["cause"] not in _PLANNED:
            continue
        new = next(each["streamer"] for each in own if each is not change)
        promoted = {"stream": stream, "streamer": new, "role": "standby"} in cluster["assignments"]
        if promoted and is_live(old, stream, "ingest") and is_live(new, stream, "standby"):
            moves = [(move.from_streamer, move.to_streamer, move.turning) for move in layouts[stream].handovers]
            if (old, new, True) not in moves:
                yield f"{stream} went from {old} to its standby on {new} with the handovers {moves}"
