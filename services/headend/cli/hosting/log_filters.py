"""Keeps a client's own mistakes out of the server's log, where the libraries would report them as errors."""

import logging

from aiohttp.http import HttpProcessingError


def filter_library_logs() -> None:
    logging.getLogger("aiohttp.server").addFilter(_not_a_malformed_request)
    logging.getLogger("grpc._cython.cygrpc").addFilter(_not_a_vanished_watcher)


def _not_a_malformed_request(record: logging.LogRecord) -> bool:
    # The error quotes the request, and with it a token.
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _not_a_vanished_watcher(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("ExecuteBatchError raised in core")
