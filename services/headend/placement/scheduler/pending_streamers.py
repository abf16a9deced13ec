"""The streamers that have joined and whose token waits for approval. An apply cannot approve those."""

from headend.events.commits import Commit
from headend.events.topics import TOKEN_PREFIX
from headend.v1.events_pb2 import TokenRecord


class PendingStreamers:
    """Follows the tokens that wait for approval, so that a preview knows whom an apply leaves unapproved."""

    def __init__(self) -> None:
        self._by_token: dict[str, str] = {}

    def read(self, commit: Commit | None) -> None:
        for token, record in commit.decoded(TOKEN_PREFIX, TokenRecord) if commit else ():
            if record is not None and record.token.pending:
                self._by_token[token] = record.token.streamer
            else:
                self._by_token.pop(token, None)

    def names(self) -> set[str]:
        return set(self._by_token.values())
