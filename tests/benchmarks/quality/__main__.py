"""Prints the streams stranded and the moves made by the planner and by an exact solver, on seeded clusters."""

import argparse
import sys
import time
from collections import Counter

from tests.benchmarks.quality import fleets
from tests.benchmarks.quality.solver import solve
from tests.placement.planner.plain import plan
from tests.support.rules import violations

LIMITS = {"streams": "Streams", "network_kbps": "Network"}
MOST_MISSED = {"streams": 0.0, "network_kbps": 0.01}
MOST_MOVES = 1.2
EVENTS = {"none": None, "a streamer": "name", "a zone": "zone"}


def planned(cluster):
    """The planner's streams on the air by priority, how many running streams it moved, and its layout."""
    answer = plan(cluster)
    if broken := violations(cluster, answer):
        sys.exit(f"the planner broke a rule: {broken[0]}")
    online = {each["name"] for each in cluster["streamers"] if "connection" not in each["status"]}
    priority = {stream["name"]: stream["priority"] for stream in cluster["streams"]}
    on_air = Counter(priority[row["stream"]] for row in answer["assignments"] if row["streamer"] in online)
    moved = sum(row["action"] == "remove" and row["streamer"] in online for row in answer["changes"])
    return on_air, moved, answer["assignments"]


def compare(cluster, seconds):
    """The figures of one cluster. Moves count each stream that had a place and has another, failovers included."""
    (on_air, moved, hint), (plain, _, _) = planned(fleets.asking(cluster, "move")), planned(cluster)
    streams, best = len(cluster["streams"]), solve(cluster, seconds, hint)
    online = {each["name"] for each in cluster["streamers"] if "connection" not in each["status"]}
    layout = cluster.get("assignments", [])
    running = sum(row["streamer"] in online for row in layout) if layout else None
    return Counter(
        clusters=1,
        unproven=not best.proven,
        streams=streams,
        stranded_plain=streams - plain.total(),
        stranded=streams - on_air.total(),
        stranded_solver=streams - best.on_air.total(),
        missed=(best.on_air - on_air).total(),  # a surplus of one priority makes up for no other
        moves=0 if running is None else moved + on_air.total() - running,
        moves_solver=0 if running is None else best.moved + best.on_air.total() - running,
        preempted=moved,
        preempted_solver=best.moved,
    )


def row(*titles, m):
    cells = [f"{m['streams']:,}", m["stranded_plain"], m["stranded"], m["stranded_solver"], m["missed"]]
    cells += [f"{m['moves' + who]} ({m['preempted' + who]})" for who in ("", "_solver")]
    print("|", " | ".join(map(str, [*titles, *cells, f"{m['unproven']} of {m['clusters']}"])), "|", flush=True)


def verdict(limit, m):
    share, ratio = m["missed"] / (m["streams"] - m["stranded_solver"]), m["moves"] / max(m["moves_solver"], 1)
    met = share <= MOST_MISSED[limit] and ratio <= MOST_MOVES
    return met, (
        f"{LIMITS[limit]}: {share:.2%} of the streams that the solver places are stranded (at most"
        f" {MOST_MISSED[limit]:.0%}), with {ratio:.2f} times its moves (at most {MOST_MOVES}):"
        f" {'met' if met else 'NOT MET'}."
        f" Of running streams alone, it moves {m['preempted'] / max(m['preempted_solver'], 1):.2f} times as many."
    )


def print_cost(limit, streamers):
    """Prints the CPU time of planning a cluster too large for the solver, from its layout, once a zone is lost."""
    cluster = fleets.fleet(limit, 85, 0, streamers)
    cluster, figures = fleets.losing(cluster, plan(cluster)["assignments"], "zone"), []
    for preemption in ("none", "move", "stop"):
        asking, start = fleets.asking(cluster, preemption), time.process_time()
        stranded = len(plan(asking)["unmet"])
        figures.append(f"{time.process_time() - start:.1f} s; {stranded} stranded")
    print("|", " | ".join([LIMITS[limit], f"{len(cluster['streams']):,}", *figures]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="clusters in each row")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=10.0, help="the solver's time for each priority of a cluster")
    parser.add_argument("--streamers", type=int, default=800, help="in the large cluster that is timed")
    parser.add_argument("--only", choices=LIMITS, help="one kind of limit")
    options = parser.parse_args()
    limits = {limit: title for limit, title in LIMITS.items() if options.only in (None, limit)}
    titles = ["Limit", "Full", "Lost", "Streams", "Stranded: `none`", "`move`", "Solver", "Missed"]
    titles += ["Moves: `move`", "Solver", "Unproven"]
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    verdicts = []
    for limit, title in limits.items():
        total = Counter()
        for percent in (80, 90, 95, 100):
            seeds = range(options.first_seed, options.first_seed + options.seeds)
            clusters = [fleets.fleet(limit, percent, seed) for seed in seeds]
            layouts = [plan(fleets.asking(cluster, "move"))["assignments"] for cluster in clusters]
            for event, key in EVENTS.items():
                figures = Counter()
                for cluster, layout in zip(clusters, layouts, strict=True):
                    figures.update(compare(fleets.losing(cluster, layout, key) if key else cluster, options.seconds))
                row(title, f"{percent}%", event, m=figures)
                total.update(figures)
        row(f"**{title}**", "all", "all", m=total)
        verdicts.append(verdict(limit, total))
    print("", *(words for _, words in verdicts), sep="\n")
    print("\n| Limit | Streams | `none` | `move` | `stop` |\n|---|---|---|---|---|")
    for limit in limits:
        print_cost(limit, options.streamers)
    return not all(met for met, _ in verdicts)


if __name__ == "__main__":
    sys.exit(main())
