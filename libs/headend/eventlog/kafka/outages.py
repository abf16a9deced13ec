"""Whether Kafka can be used. An outage is logged once, however many notice it."""

import logging

from headend.eventlog.kafka.failures import RefusedError, describe

log = logging.getLogger("headend.eventlog")


class Outages:
    """An outage lasts from the first `begin` until everyone who called that has called `end`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._waiting: set[object] = set()
        self.refusal = ""

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def begin(self, who: object, error: BaseException) -> None:
        refusal = f"cannot use Kafka at {self._name}: {error}" if isinstance(error, RefusedError) else self.refusal
        if refusal != self.refusal:
            self.refusal = refusal
            log.error("%s", refusal)
        elif not self._waiting:
            log.warning("Waiting for Kafka at %s: %s", self._name, describe(error))
        self._waiting.add(who)

    def end(self, who: object) -> None:
        if who in self._waiting:
            self._waiting.remove(who)
            if not self._waiting:
                self.refusal = ""
                log.info("Kafka at %s answers", self._name)
