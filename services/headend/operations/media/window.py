"""The stretch of a timeline that a request asks for."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from headend.model.errors import quoted
from headend.operations.data import Data
from headend.operations.errors import Code, OperationError
from headend.operations.protocol import folded

_SHORTEST_SECONDS = 0.1


class Window(Data):
    """A range of media in seconds. With no end, it reaches to the end of the media."""

    start_seconds: Annotated[float, Field(ge=0)] = 0.0
    end_seconds: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _only_bounds(cls, given: Any) -> Any:
        """Refuses unknown fields. To ignore a bound under another name would publish what was meant to be cut."""
        for key, value in given.items() if isinstance(given, dict) else ():
            if value is not None and folded(key) not in map(folded, cls.model_fields):
                raise ValueError(f"{quoted(key)} is not a field: use startSeconds and endSeconds")
        return given

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end_seconds is not None and round(self.end_seconds - self.start_seconds, 6) < _SHORTEST_SECONDS:
            raise ValueError(f"endSeconds must be at least {_SHORTEST_SECONDS} s after startSeconds")
        return self

    def within(self, seconds: float, field: str) -> tuple[float, float]:
        """Returns the start and end in media that lasts `seconds`. Raises OperationError."""
        if self.start_seconds and self.start_seconds > seconds - _SHORTEST_SECONDS:
            message = f"data.{field}.startSeconds: the media ends at {seconds:.1f} s, so nothing is left of it"
            raise OperationError(Code.INVALID_DATA, message)
        return self.start_seconds, min(self.end_seconds or seconds, seconds)
