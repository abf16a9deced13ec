"""The signatures of a local store's URLs."""

import hmac
import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self
from urllib.parse import quote

from headend.operations.blobstores.store import Key

_ROLLS_REMEMBERED = 100


@dataclass(frozen=True, slots=True)
class Signer:
    """Signs and checks URLs with a local store's secret key."""

    secret: str = field(repr=False)
    rolled_by: Sequence[str] = ()  # a roll that is run again must not end the URLs that were signed since

    @classmethod
    def new(cls, rolled_by: Sequence[str] = ()) -> Self:
        return cls(secrets.token_hex(32), rolled_by)

    @classmethod
    def read(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def written(self) -> str:
        return json.dumps(asdict(self))

    def rolled(self, operation: str) -> Self:
        """Returns a signer with a new key, unless this operation has rolled the key already."""
        return self if operation in self.rolled_by else self.new([*self.rolled_by, operation][-_ROLLS_REMEMBERED:])

    def signed(self, key: Key, expires: int) -> str:
        return f"{key.container}/{quote(key.path)}?expires={expires}&signature={self._signature(key, str(expires))}"

    def allows(self, key: Key, query: Mapping[str, str], now: float) -> bool:
        expires, given = query.get("expires", ""), query.get("signature", "")
        return given.isascii() and hmac.compare_digest(given, self._signature(key, expires)) and now < int(expires)

    def _signature(self, key: Key, expires: str) -> str:
        return hmac.new(self.secret.encode(), json.dumps([*key, expires]).encode(), "sha256").hexdigest()
