"""The flags for TLS and tokens, on servers and on clients, and the addresses that may do without them."""

import os
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.options import DefaultAddress, address_option, duration_option, option
from headend.cli.flags.ports import DEFAULT_LISTEN
from headend.rpc.loopback import host_of, is_loopback
from headend.rpc.tokens import LONGEST_JWT, valid_token

if TYPE_CHECKING:
    from headend.rpc.channel import Target
    from headend.rpc.tls import Tls

_DEFAULT_SERVER = DefaultAddress(DEFAULT_LISTEN)
ADMIN_TOKEN_VARIABLE = "HEADEND_ADMIN_TOKEN"
MediaCaFlag = Annotated[Path | None, option("media-ca", "Also trust streamers that this authority signed.", "FILE")]


@dataclass(frozen=True, slots=True)
class Security:
    """The token and the TLS settings of a server or a client.

    `token` is a server's admin token, or the token that a client calls with. It is empty if there is none.
    """

    token: str = field(default="", repr=False)
    tls: "Tls | None" = None
    insecure: bool = False
    media_ca: Path | None = None
    http_tls: "Tls | None" = None  # the web port's own

    @property
    def for_web_port(self) -> "Security":
        return replace(self, tls=self.http_tls or self.tls)

    def check_listener(self, flag: str, address: str, *, own_tokens: bool = True) -> None:
        """Refuses to listen beyond loopback without TLS and tokens, unless --insecure is given.

        A console that runs apart passes `own_tokens=False`, because inventory checks its callers' tokens.
        """
        missing = [] if self.tls else ["TLS (--tls-cert and --tls-key)"]
        missing += [] if self.token or not own_tokens else ["tokens (--admin-token-file)"]
        if missing and not self._may_do_without(address):
            raise CommandError(
                f"{flag} {address} can be reached from other machines, so it needs {' and '.join(missing)}."
                " On a network that you trust, --insecure does without.",
                BAD_INPUT,
            )

    def target(self, address: str) -> "Target":
        from headend.rpc.channel import Target

        if self.token:
            self.check_private(address, "--tls-ca or --tls")
        return Target(address, self.token, self.tls)

    def check_private(self, address: str, tls_flags: str) -> None:
        """Refuses to send a token beyond loopback without TLS, unless --insecure is given."""
        if not self.tls and not self._may_do_without(address):
            raise CommandError(
                f"the token would travel to {address} in the clear: give {tls_flags}, or else --insecure", BAD_INPUT
            )

    def _may_do_without(self, address: str) -> bool:
        return self.insecure or is_loopback(host_of(address))


@dataclass(frozen=True)
class SecurityFlags:
    """The flags for a server's own TLS and tokens."""

    tls_cert: Annotated[Path | None, option("tls-cert", "Serve TLS with this certificate chain.", "FILE")] = None
    tls_key: Annotated[Path | None, option("tls-key", "The key of --tls-cert.", "FILE")] = None
    tls_client_ca: Annotated[
        Path | None, option("tls-client-ca", "Ask clients for a certificate that this authority signed.", "FILE")
    ] = None
    http_tls_cert: Annotated[
        Path | None, option("http-tls-cert", "The web port's own certificate chain.  [default: --tls-cert]", "FILE")
    ] = None
    http_tls_key: Annotated[Path | None, option("http-tls-key", "The key of --http-tls-cert.", "FILE")] = None
    admin_token_file: Annotated[
        Path | None, option("admin-token-file", "Ask callers for tokens. The file holds the first admin's.", "FILE")
    ] = None
    revocation_timeout: Annotated[
        timedelta,
        duration_option(
            "revocation-timeout", "Refuse people's tokens once cut off from revocations for this long.", "15m"
        ),
    ] = timedelta(minutes=15)
    oidc: Annotated[
        Path | None, option("oidc", "Accept the OpenID Connect provider that this file describes.", "FILE")
    ] = None
    insecure: Annotated[bool, option("insecure", "Listen beyond loopback without TLS and tokens.")] = False
    media_ca: MediaCaFlag = None


@dataclass(frozen=True)
class UpstreamFlags:
    """The flags by which a service that runs apart reaches the others."""

    server: Annotated[
        str, address_option("server", "Inventory's address. Audit records are sent only if it is given.")
    ] = _DEFAULT_SERVER
    placement: Annotated[str | None, address_option("placement", "Placement, if apart from --server.")] = None
    renderer: Annotated[str | None, address_option("renderer", "The renderer, if apart from --server.")] = None
    operations: Annotated[str | None, address_option("operations", "Operations, if apart from --server.")] = None
    server_tls: Annotated[bool, option("server-tls", "Use TLS to them, and trust the public authorities.")] = False
    server_tls_ca: Annotated[
        Path | None, option("server-tls-ca", "Use TLS to them, and trust this authority.", "FILE")
    ] = None
    server_tls_cert: Annotated[
        Path | None, option("server-tls-cert", "A client certificate to show them, for mutual TLS.", "FILE")
    ] = None
    server_tls_key: Annotated[Path | None, option("server-tls-key", "The key of --server-tls-cert.", "FILE")] = None
    server_token_file: Annotated[
        Path | None,
        option("server-token-file", "Its own token: read-only for the console, an admin's for the others.", "FILE"),
    ] = None

    def address_of(self, service: str) -> str:
        return getattr(self, service, None) or self.server


def upstream_security(flags: UpstreamFlags, *, insecure: bool) -> Security:
    files = (flags.server_tls_ca, flags.server_tls_cert, flags.server_tls_key)
    token = _token("", None, "--server-token-file", flags.server_token_file)
    return Security(token, _tls(*files) if flags.server_tls or any(files) else None, insecure)


def server_security(flags: SecurityFlags) -> Security:
    if flags.tls_client_ca and not flags.tls_cert:
        raise CommandError("--tls-client-ca needs --tls-cert and --tls-key", BAD_INPUT)
    variable, files = os.environ.get(ADMIN_TOKEN_VARIABLE), (flags.tls_client_ca, flags.tls_cert, flags.tls_key)
    token = _token(ADMIN_TOKEN_VARIABLE, variable, "--admin-token-file", flags.admin_token_file)
    own = (flags.http_tls_cert, flags.http_tls_key)
    http_tls = _tls(flags.tls_client_ca, *own) if any(own) else None
    return Security(token, _tls(*files) if any(files) else None, flags.insecure, _trusted(flags.media_ca), http_tls)


def client_security(
    token: Annotated[str | None, option("token", "The token. Other users can see a command line.", "TEXT")] = None,
    token_file: Annotated[Path | None, option("token-file", "A file that holds the token.", "FILE")] = None,
    tls: Annotated[bool, option("tls", "Use TLS, and trust the public authorities.")] = False,
    tls_ca: Annotated[Path | None, option("tls-ca", "Use TLS, and trust this authority.", "FILE")] = None,
    tls_cert: Annotated[Path | None, option("tls-cert", "A client certificate, for mutual TLS.", "FILE")] = None,
    tls_key: Annotated[Path | None, option("tls-key", "The key of --tls-cert.", "FILE")] = None,
    insecure: Annotated[bool, option("insecure", "Send the token beyond loopback without TLS.")] = False,
    media_ca: MediaCaFlag = None,
) -> Security:
    """Builds a client's `Security`. Its parameters are the flags."""
    files = (tls_ca, tls_cert, tls_key)
    secret = _token("--token", token, "--token-file", token_file)
    return Security(secret, _tls(*files) if tls or any(files) else None, insecure, _trusted(media_ca))


def _trusted(authority: Path | None) -> Path | None:
    """Has the process accept the streamers' certificates that `authority` signed, and returns it."""
    if authority is not None:
        from headend.rpc.streamer_tls import trust_authority

        try:
            trust_authority(authority)
        except ValueError as error:
            raise CommandError(f"--media-ca: {error}", BAD_INPUT) from None
    return authority


def _tls(ca: Path | None, cert: Path | None, key: Path | None) -> "Tls":
    from headend.rpc.tls import Tls

    try:
        return Tls(ca, cert, key)
    except ValueError as error:
        raise CommandError(f"TLS: {error}", BAD_INPUT) from None


def _token(source: str, text: str | None, file_flag: str, file: Path | None) -> str:
    """Reads a token from a flag, a variable or a file, and gives empty text if none was named.

    An empty file or variable is an error, because treating it as no token would leave a server open.
    """
    if file is not None:
        if text is not None:
            raise CommandError(f"give {source} or {file_flag}, not both", BAD_INPUT)
        source = f"{file_flag} {file}"
        try:
            with file.open(encoding="utf-8-sig", errors="replace") as content:
                text = content.read(2 * LONGEST_JWT)
        except OSError as error:
            raise CommandError(f"{source}: {error.strerror}", BAD_INPUT) from None
    try:
        return "" if text is None else valid_token(text)
    except ValueError as error:
        raise CommandError(f"{source}: the token {error}", BAD_INPUT) from None
