"""Which proxy a call to a webhook goes through."""

from urllib.request import getproxies, proxy_bypass

from yarl import URL

from headend.rpc.loopback import is_loopback


def proxy_for(url: str) -> str | None:
    """Returns the proxy that `https_proxy` or `http_proxy` names, unless `no_proxy` exempts the URL or it is loopback.

    aiohttp's `trust_env` would also send logins from `.netrc` to the webhook, and loopback to the proxy.
    """
    target = URL(url)
    proxy, host = getproxies().get(target.scheme), target.raw_host or ""
    if not proxy or is_loopback(host) or proxy_bypass(f"{host}:{target.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
