"""A stream's health as commands print it."""

from headend.cli.terminal.output import Row
from headend.model.wording import counted


def state_in_words(health: Row | None) -> str:
    return "unknown" if health is None else str(health["state"]).replace("off_air", "off the air")


def warning_in_words(warning: Row) -> str:
    return str(warning["message"]).rstrip(".") + (f". Cure: {warning['cure']}" if warning["cure"] else "")


def standby_in_words(standby: Row) -> str:
    return f"ready on {standby['streamer']}" if standby["state"] == "ready" else f"not ready: {standby['detail']}"


def standby_counts_in_words(counts: Row) -> str:
    return f"{counts['wanted'] - counts['not_ready']:,} of {counted(counts['wanted'], 'standby')} ready"


def health_lines(health: Row) -> list[str]:
    """Returns the state, the tracks that are known, and the warnings."""
    from headend.wire.health import media_in_words

    lines = [f"state: {state_in_words(health)}" + (f" ({health['detail']})" if health["detail"] else "")]
    if "standby" in health:
        lines.append(f"standby: {standby_in_words(health['standby'])}")
    lines += (f"{title}: {text}" for title, text in media_in_words(health).items() if text)
    if health["viewers"]:
        lines.append(f"viewers: {health['viewers']:,}")
    return lines + [f"warning from {each['streamer']}: {warning_in_words(each)}" for each in health["warnings"]]
