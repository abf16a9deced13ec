"""Loopback ports that stay free until the test binds them.

They lie below the range from which kernels pick ephemeral ports. Each is claimed for the life of this process by
binding the UDP port `_CLAIM_OFFSET` above it, which keeps other workers and other pytest runs away and needs no
cleaning up.
"""

import itertools
import os
import socket

_FIRST = 12_000
_BLOCK = 10
_BLOCKS = 1_000
_CLAIM_OFFSET = _BLOCK * _BLOCKS

_claims = []
_singles = []
_cursor = itertools.count(os.getpid() * 37)


def free_port():
    while True:
        if not _singles:
            _singles.extend(free_ports(_BLOCK))
        if _is_free(port := _singles.pop()):
            return port


def free_ports(count):
    """A range of consecutive ports, free for both TCP and UDP, that starts on an even one."""
    for _ in range(_BLOCKS):
        start = _FIRST + next(_cursor) % _BLOCKS * _BLOCK
        ports = range(start, start + count)
        if ports.stop <= _FIRST + _CLAIM_OFFSET and _claim(ports) and all(map(_is_free, ports)):
            return ports
    raise RuntimeError(f"no {count} consecutive loopback ports are free")


def _claim(ports):
    claims = [_bind(block + _CLAIM_OFFSET, socket.SOCK_DGRAM) for block in ports[::_BLOCK]]
    if all(claims):
        _claims.extend(claims)
        return True
    for claim in filter(None, claims):
        claim.close()
    return False


def _is_free(port):
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        if not (probe := _bind(port, kind)):
            return False
        probe.close()
    return True


def _bind(port, kind):
    bound = socket.socket(type=kind)
    try:
        bound.bind(("127.0.0.1", port))
    except OSError:
        bound.close()
        return None
    return bound
