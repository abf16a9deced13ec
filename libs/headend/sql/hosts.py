"""A PostgreSQL URL with several hosts, as libpq takes it. Connections go to whichever of them is the primary."""

import re
from typing import Any
from urllib.parse import unquote, urlencode

from sqlalchemy import Dialect, Engine, event

from headend.sql.errors import UnusableDatabaseError

_SEVERAL = re.compile(r"(postgres[\w+]*://(?:[^@/]*@)?)([^@/?]*,[^@/?]*)(/[^@?]*)?(?:\?([^@]*))?")
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]]+))(?::([0-9]{1,5}))?")


def with_hosts_in_query(url: str) -> str:
    """Turn `//a:1,b:2/name` into `///name?host=a,b&port=1,2`, which means the same, and which SQLAlchemy can read."""
    if not (several := _SEVERAL.fullmatch(url)):
        return url
    start, listed, name, query = several.groups("")
    hosts, ports = [], []
    for address in listed.split(","):
        if not (parts := _HOST.fullmatch(address)) or int(parts[3] or 0) > 65_535:
            raise UnusableDatabaseError("the hosts in the database URL must be HOST:PORT,HOST:PORT")
        hosts.append(unquote(parts[1] or parts[2]))
        ports.append(parts[3] or "5432")
    return f"{start}{name or '/'}?{urlencode({'host': ','.join(hosts), 'port': ','.join(ports)})}&{query}"


def follow_primary(engine: Engine) -> None:
    """Connect only to a host that takes writes, and try the one that last did first.

    libpq always starts with the first host. If that is a former primary, each new connection would wait for it, or
    worse, be accepted by it.
    """
    last: tuple[str, str] | None = None

    @event.listens_for(engine, "do_connect")
    def connect(dialect: Dialect, _: Any, arguments: Any, options: dict[str, Any]) -> Any:
        nonlocal last
        hosts, ports = options.get("host", "").split(","), str(options.get("port", "")).split(",")
        if len(hosts) == 1:
            return None
        chosen = {"target_session_attrs": "read-write", **options}
        if len(ports) == len(hosts) and "hostaddr" not in options:
            listed = sorted(zip(hosts, (port or "5432" for port in ports), strict=True), key=lambda one: one != last)
            chosen |= {"host": ",".join(host for host, _ in listed), "port": ",".join(port for _, port in listed)}
        connection: Any = dialect.connect(*arguments, **chosen)
        last = connection.info.host, str(connection.info.port)
        return connection
