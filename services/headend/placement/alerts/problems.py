"""One thing that is wrong with a stream or a streamer, from its first sign until it has stayed away. Pure."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from headend.events.alerts import PROBLEM_PREFIX, Kind, Resolution, encoded, time_text
from headend.placement.alerts.observations import Trouble

STARTING_FACTOR = 6  # what has not worked yet gets this many times `Timing.after`


class Timing(NamedTuple):
    """How long alerts wait, in seconds."""

    after: float = 5.0  # for how long something must have been wrong, in all
    clear_after: float = 30.0  # for how long it must then work without a break

    @property
    def to_start(self) -> float:
        """For how long something may be wrong that has not worked yet."""
        return self.after * STARTING_FACTOR

    @property
    def window(self) -> float:
        """The longest that a group waits for more members, and the shortest time between two groups of one type."""
        return min(2 * self.after, 10.0)

    @property
    def quiet(self) -> float:
        """A group is complete once nothing has joined it for this long."""
        return 0.3 * self.window


@dataclass(eq=False)
class Problem:
    """Follows one problem. Its fields are stored by name, so a new one needs a default."""

    subject: str
    kind: Kind
    role: str
    namespace: str  # with the labels, as they were when it began, so that a filter passes both of its alerts or none
    labels: tuple[str, ...]
    cause: str
    detail: str
    streamer: str
    since: float
    changed: float  # when it last came or went
    starting: bool = False  # it has not worked yet, and nothing has failed
    seconds: float = 0.0  # for which it was present before `changed`
    times: int = 1  # that it came
    resolution: str = ""  # empty while it is present
    announced: bool = False
    clear_factor: int = 1  # of `Timing.clear_after`

    @property
    def key(self) -> str:
        return f"{PROBLEM_PREFIX}{self.kind}:{self.role}:{self.subject}"

    def present(self, trouble: Trouble) -> bool:
        """Note that it is present. Return whether that is news."""
        before = self.resolution, self.cause, self.detail, self.streamer, self.starting
        if self.resolution:
            self.resolution, self.times, self.changed = "", self.times + 1, max(trouble.since, self.changed)
        if not trouble.starting:  # a new try does not explain the failure before it
            self.cause, self.detail, self.streamer, self.starting = *trouble[:3], False
        return before != (self.resolution, self.cause, self.detail, self.streamer, self.starting)

    def absent(self, resolution: Resolution, time: float) -> bool:
        """Note that it is gone. Return whether that is news."""
        if self.resolution:
            return False
        time = max(time, self.changed)
        self.resolution, self.seconds, self.changed = resolution.value, self.seconds + time - self.changed, time
        return True

    def is_worth_telling(self, timing: Timing) -> bool:
        """Tell whether it has had an alert, or will have one unless it ends soon."""
        return self.announced or not self.resolution or self.seconds >= self._patience(timing)

    def due(self, timing: Timing) -> float | None:
        """Return when its next alert is due or, if it is not worth telling, when it is forgotten."""
        if not self.resolution:
            return None if self.announced else self.changed + self._patience(timing) - self.seconds
        if not self.announced and self.is_worth_telling(timing):
            return self.changed
        if self.resolution != Resolution.RECOVERED or (self.starting and not self.announced):
            return self.changed
        return self.changed + timing.clear_after * self.clear_factor

    def item(self) -> dict[str, Any]:
        """Describe it for its next alert."""
        item: dict[str, Any] = {"name": self.subject.partition("/")[2], "namespace": self.namespace}
        item |= {"labels": self.labels, "cause": self.cause, "detail": self.detail, "since": time_text(self.since)}
        item |= {name: value for name, value in (("streamer", self.streamer), ("role", self.role)) if value}
        if self.announced:
            item |= {"until": time_text(self.changed), "seconds": round(self.seconds, 1), "times": self.times}
            item["resolution"] = self.resolution
        return item

    def stored(self) -> bytes:
        return encoded(vars(self))

    def _patience(self, timing: Timing) -> float:
        return timing.to_start if self.starting else timing.after


def problem_in(value: bytes) -> Problem:
    """Read what `Problem.stored` wrote, leaving out the fields of a later release. Raises ValueError."""
    try:
        fields = {name: each for name, each in json.loads(value).items() if name in Problem.__dataclass_fields__}
        problem = Problem(**fields)
        problem.kind, problem.labels = Kind(problem.kind), tuple(problem.labels)
        problem.due(Timing()), problem.item()  # these fail on a value of the wrong type
    except (TypeError, AttributeError, OverflowError) as error:
        raise ValueError("not a problem") from error
    return problem
