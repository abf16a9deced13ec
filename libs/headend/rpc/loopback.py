"""Whether an address stays on this machine."""

from ipaddress import ip_address


def host_of(address: str) -> str:
    return address.rpartition(":")[0].strip("[]")


def is_loopback(host: str) -> bool:
    """Tell whether a host is a loopback address or `localhost`. No name is looked up, since the answer could change."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
