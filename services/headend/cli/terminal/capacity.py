"""The answers of `headend capacity` in words."""

from headend.cli.terminal.layout import why_unmet
from headend.cli.terminal.output import Row, print_table, say
from headend.model.layout import Reason
from headend.model.wording import counted, first_few

_HARMS = {"off_air": "off the air", "unrecorded": "unrecorded", "short_of_roles": "short of a role"}
_SOFT_LIMITS = {
    "within_cpu": "put a streamer over its CPU limit",
    "within_disks": "leave a streamer too little disk to keep its retentions",
}
_ROWS = 10
_NAMES = 3


def print_capacity(answer: Row, like_streamer: str) -> None:
    for key, harm in _HARMS.items():
        if count := answer["already"][key]["count"]:
            names = first_few(answer["already"][key]["examples"], count)
            say(f"warning: {counted(count, 'stream')} already {harm}, which is held against no loss: {names}")
    _print_survival(answer["streamers"], "streamer", like_streamer)
    print()
    if answer["zones"]:
        _print_survival(answer["zones"], "zone", like_streamer)
    else:
        print("No streamer has a zone.")
    if answer["room"]:
        print()
        _print_room(answer["room"])


def _print_survival(survival: Row, noun: str, like_streamer: str) -> None:
    tried, losses = survival["tried"], survival["losses"]
    if not tried:
        print("No streamer that could take a stream is online, so there is none to lose.")
        return
    if survival["survives"]:
        print(f"The fleet survives the loss of any one {noun} ({tried:,} tried).")
    else:
        print(f"The fleet does not survive the loss of {survival['failing']:,} of its {counted(tried, noun)}.")
    if losses:
        _print_losses(losses, survival["affecting"], "streamers turned down", [why_unmet(x["unmet"]) for x in losses])
    if survival["additions"] and not survival["survives"]:
        _print_additions(survival["additions"], like_streamer)


def _print_losses(losses: list[Row], total: int, last_heading: str, last_cells: list[str]) -> None:
    cells = [
        [_lost(loss), *(_streams(loss[key]) for key in _HARMS), loss["unmet"]["role"], last]
        for loss, last in zip(losses[:_ROWS], last_cells, strict=False)
    ]
    print_table(["lost", *_HARMS.values(), "lacks", last_heading], cells)
    if total > len(cells):
        print(f"  and {total - len(cells):,} more; --json lists the worst {len(losses):,}")


def _lost(loss: Row) -> str:
    return f"zone {loss['zone']}" if loss["zone"] else str(loss["streamer"])


def _streams(names: Row) -> str:
    return first_few(names["examples"], names["count"], most=_NAMES) or "-"


def _print_additions(additions: Row, like: str) -> None:
    count, unhelped = additions["count"], additions["unhelped"]
    zones = [f"{number:,} in {zone}" for zone, number in additions["zones"].items()]
    where = f" ({first_few(zones)})" if zones else ""
    if additions["over_limit"]:
        say(f"{count:,} more like {like} would be too few, and no more are tried.")
    elif additions["suffices"]:
        say(f"It would with {count:,} more like {like}{where}.")
    else:
        rest = f"{count:,} more{where} would leave only this:" if count else "They would not help with this:"
        say(f"No number of machines like {like} is enough. {rest}")
        _print_losses(unhelped, additions["unhelped_count"], "an added machine", list(map(_why_unhelped, unhelped)))


def _why_unhelped(loss: Row) -> str:
    reasons = ", ".join(loss["unmet"]["reasons"])
    return "is lost with the zone; try --in-zone" if reasons == Reason.OFFLINE else f"is turned down: {reasons}"


def _print_room(room: Row) -> None:
    fit, like, obstacle = room["fit"], room["stream"], room["obstacle"]
    if room["unlimited"]:
        say(f"No limit bounds the streams like {like}: streamers with no stream or network limit take them.")
    else:
        number = f"At least {fit:,}" if room["at_least"] else f"{fit:,}" if fit else "No"
        moves = f", with {counted(room['moves'], 'move')} of other streams" if room["moves"] else ""
        say(f"{number} more {'stream' if fit == 1 else 'streams'} like {like} would fit{moves}.")
    if obstacle and room["displaces"]:
        say(f"The next would take the place of the {obstacle['role']} of {obstacle['stream']}.")
    elif obstacle:
        say(f"The next would get no {obstacle['role']}. Streamers turned down: {why_unmet(obstacle)}.")
    for key, harm in _SOFT_LIMITS.items():
        if room[key] < fit:
            number = f"more than {room[key]:,}" if room[key] else "even one"
            say(f"warning: {number} would {harm}")
