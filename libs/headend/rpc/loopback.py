"""Whether an address stays on this machine."""

from ipaddress import ip_address


def host_of(address: str) -> str:
    return address.rpartition(":")[0].strip("[]")


def is_loopback(host: str) -> bool:
    """No name is looked up: what it resolves to today says nothing about tomorrow."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
