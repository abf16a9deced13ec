"""Which alerts a subscriber wants, and which of the items in each. Pure."""

from typing import NamedTuple

from headend.events.alerts import Alert, Item
from headend.model.labels import parse_labels
from headend.model.patterns import matches


class AlertFilter(NamedTuple):
    """An item passes if it matches one entry of every list that has any. With no `types`, nothing passes."""

    types: tuple[str, ...] = ()  # patterns
    namespaces: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # patterns

    def narrowed(self, alert: Alert) -> Alert | None:
        """Returns the alert with only the items that pass, or None if none does."""
        if not any(matches(pattern, alert.type) for pattern in self.types):
            return None
        items = list(filter(self._passes, alert.items))
        return alert._replace(items=items) if items else None

    def _passes(self, item: Item) -> bool:
        return (
            (not self.namespaces or item["namespace"] in self.namespaces)
            and (not self.names or any(matches(pattern, item["name"]) for pattern in self.names))
            and (not self.labels or not {*item["labels"], *parse_labels(item["labels"]).words}.isdisjoint(self.labels))
        )
