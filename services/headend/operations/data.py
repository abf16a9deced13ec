"""The typed data of requests and responses: field names are read in any letter case, and written in camelCase."""

import re
from collections.abc import Iterable
from decimal import Decimal
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from headend.operations.errors import Code, OperationError
from headend.operations.protocol import Json, folded

MAX_DEADLINE_SECONDS = 7 * 86_400
MAX_PAGE_SIZE = 500
MAX_WARNINGS = 50
_MAX_WARNING_LENGTH = 600
_MAX_DETAILS = 20
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Data(BaseModel):
    """The base class of a request's or a response's data.

    Engines send more than we need, so an unknown field is ignored unless it looks like a typo for a known one.
    """

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, frozen=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        aliases = {folded(field.alias or name): field.alias or name for name, field in cls.model_fields.items()}
        known: Json = {}
        for key, value in given.items():
            if (alias := aliases.get(folded(key))) in known:
                raise ValueError(f"{alias} is given twice")
            if alias:
                known[alias] = _plain(alias, value)
        absent = [name for name, alias in aliases.items() if alias not in known]
        for key in given:
            if folded(key) not in aliases and (meant := _misspelled_field(folded(key), absent)):
                raise ValueError(f"{key!r} is not a field: did you mean {aliases[meant]}?")
        # Many serializers write null for what is not set.
        required = {field.alias for field in cls.model_fields.values() if field.is_required()}
        return {alias: value for alias, value in known.items() if value is not None or alias in required}

    @classmethod
    def read(cls, given: Any) -> Self:
        """Validates parsed JSON as this type. Raises OperationError."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, ('data', *each['loc'])))[:200]}: {each['msg'].removeprefix('Value error, ')}"
                for each in error.errors()[:_MAX_DETAILS]
            ]
            raise OperationError(Code.INVALID_DATA, problems[0], problems) from None

    def written(self) -> Json:
        """Returns the data as JSON values, with names in camelCase."""
        return self.model_dump(mode="json", by_alias=True)


class RequestOptions(Data):
    """What every request's data may hold besides its own fields."""

    operation_context: dict[Any, Any]
    deadline_seconds: Annotated[float, Field(gt=0, le=MAX_DEADLINE_SECONDS)] | None = None


class Paged(Data):
    """The base class of a request for one page of a list."""

    page_size: Annotated[int, Field(gt=0, le=MAX_PAGE_SIZE)] = 100
    page_token: Annotated[str, Field(pattern=r"^[^\x00]*$")] = ""


class Notice(Data):
    """One of a response's `warnings`: something that was dropped, changed or assumed. Its code is a promise."""

    code: str
    message: str


def warnings_of(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """Returns the notices without repeats, and few and short enough to fit in a response."""
    distinct = [Notice(code=each.code, message=each.message[:_MAX_WARNING_LENGTH]) for each in dict.fromkeys(notices)]
    if (more := len(distinct) - MAX_WARNINGS) > 0:
        distinct[MAX_WARNINGS - 1 :] = [Notice(code="more_warnings", message=f"{more + 1} more are not listed")]
    return tuple(distinct)


def _plain(name: str, value: Any) -> Any:
    """Makes a JSON value safe to validate: decimals become floats, and lone surrogates are refused.

    Objects are left alone, since the context is one.
    """
    if isinstance(value, list):
        return [_plain(name, item) for item in value]
    if isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError(f"{name} holds half of a surrogate pair")
    # Making an integer of an exact 1e999999999 would take hours, with the interpreter locked.
    return float(value) if isinstance(value, Decimal) else value


def _misspelled_field(key: str, absent: list[str]) -> str | None:
    return next(iter(get_close_matches(key[:100], absent, cutoff=0.87)), None)
