"""The flags that secure the connection to Kafka."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.options import option

if TYPE_CHECKING:
    from ssl import SSLContext

    from headend.eventlog.kafka.security import Security, TokenLogin

# It has no flag, because every user of a machine can read a process's arguments.
PASSWORD_VARIABLE = "HEADEND_KAFKA_PASSWORD"
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
CODECS = ("zstd", "lz4", "snappy", "gzip", "none")


def codec(text: str) -> str:
    if (name := text.strip().lower()) not in CODECS:
        raise typer.BadParameter(f"must be one of {', '.join(CODECS)}")
    return name


def _mechanism(text: str) -> str:
    if (mechanism := text.strip().upper()) not in _MECHANISMS:
        raise typer.BadParameter(f"must be one of {', '.join(_MECHANISMS)}")
    return mechanism


@dataclass(frozen=True, slots=True, kw_only=True)
class KafkaFlags:
    """The flags for TLS and SASL towards Kafka."""

    kafka_tls: Annotated[bool, option("kafka-tls", "Speak TLS to Kafka. The next three imply it.")] = False
    kafka_tls_ca: Annotated[
        Path | None, option("kafka-tls-ca", "Trust this CA for Kafka, and not the system's.", "FILE")
    ] = None
    kafka_tls_cert: Annotated[Path | None, option("kafka-tls-cert", "A client certificate for Kafka.", "FILE")] = None
    kafka_tls_key: Annotated[Path | None, option("kafka-tls-key", "Its key, if in a file apart.", "FILE")] = None
    kafka_sasl_mechanism: Annotated[
        str | None, option("kafka-sasl-mechanism", f"One of {', '.join(_MECHANISMS)}.", "NAME", parser=_mechanism)
    ] = None
    kafka_username: Annotated[str, option("kafka-username", "The SASL user, or the OAuth client id.", "NAME")] = ""
    kafka_password_file: Annotated[
        Path | None, option("kafka-password-file", f"Holds the SASL password. Or set {PASSWORD_VARIABLE}.", "FILE")
    ] = None
    kafka_token_file: Annotated[
        Path | None, option("kafka-token-file", "Holds the OAUTHBEARER token. Read at each connection.", "FILE")
    ] = None
    kafka_token_url: Annotated[
        str, option("kafka-token-url", "Get OAUTHBEARER tokens here, with the user and the password.", "URL")
    ] = ""
    kafka_token_scope: Annotated[str, option("kafka-token-scope", "The scope to ask for there.", "SCOPE")] = ""


def kafka_security(flags: KafkaFlags) -> "Security":
    """Checks the Kafka flags, reads the files that they name, and returns the connection's security settings."""
    from headend.eventlog.kafka.security import Login, Security

    mechanism, username, password = flags.kafka_sasl_mechanism, flags.kafka_username, _password(flags)
    if mechanism == "OAUTHBEARER":
        return Security(_tls(flags), _token_login(flags, password))
    if flags.kafka_token_file or flags.kafka_token_url or flags.kafka_token_scope:
        raise _bad("the --kafka-token-* flags need --kafka-sasl-mechanism OAUTHBEARER")
    if not (mechanism or username or password):
        return Security(_tls(flags))
    if not (mechanism and username and password):
        raise _bad(
            "logging in to Kafka takes all three of --kafka-sasl-mechanism, --kafka-username"
            f" and a password, in --kafka-password-file or {PASSWORD_VARIABLE}"
        )
    return Security(_tls(flags), Login(mechanism, username, password))


def refuse_unused(flags: KafkaFlags) -> None:
    """Refuses any --kafka-* security flag, for a command that was given no --kafka.

    Otherwise a service that was meant for a broker would silently start an event log of its own.
    """
    for name in (field.name for field in fields(KafkaFlags)):
        if getattr(flags, name):
            raise _bad(f"--{name.replace('_', '-')} needs --kafka HOST:PORT")


def _token_login(flags: KafkaFlags, secret: str) -> "TokenLogin":
    from headend.eventlog.kafka.security import TokenLogin
    from headend.eventlog.kafka.tokens import ClientCredentials, NoTokenError, TokenFile

    url, client_id, scope = flags.kafka_token_url, flags.kafka_username, flags.kafka_token_scope
    if flags.kafka_token_file and not (url or client_id or secret or scope):
        tokens = TokenFile(flags.kafka_token_file)
        try:
            tokens.read()
        except NoTokenError as error:
            raise _bad(f"--kafka-token-file: {error}") from None
        return TokenLogin(tokens)
    if flags.kafka_token_file or not (url and client_id and secret):
        raise _bad(
            "OAUTHBEARER takes either --kafka-token-file alone, or --kafka-token-url with --kafka-username"
            f" and the client secret, in --kafka-password-file or {PASSWORD_VARIABLE}"
        )
    if not _is_web_address(url):
        raise _bad("--kafka-token-url must be an https:// or http:// address, without a user or password in it")
    return TokenLogin(ClientCredentials(url, client_id, secret, scope))


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not parts.username
    except ValueError:
        return False


def _password(flags: KafkaFlags) -> str:
    if flags.kafka_password_file is None:
        return os.environ.get(PASSWORD_VARIABLE, "").rstrip("\r\n")
    try:
        return flags.kafka_password_file.read_text("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise _bad(f"cannot read --kafka-password-file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise _bad("--kafka-password-file is not UTF-8 text: save it as UTF-8") from None


def _tls(flags: KafkaFlags) -> "SSLContext | None":
    import ssl

    ca, cert, key = flags.kafka_tls_ca, flags.kafka_tls_cert, flags.kafka_tls_key
    if not (flags.kafka_tls or ca or cert or key):
        return None
    if key and not cert:
        raise _bad("--kafka-tls-key needs --kafka-tls-cert")
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise _bad(f"--kafka-tls-ca must be a readable PEM certificate: {error.strerror}") from None
    try:
        if cert:
            # With no password at all, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        wanted = "--kafka-tls-cert and --kafka-tls-key must be a PEM certificate and its unencrypted key"
        raise _bad(f"{wanted}: {error.strerror}") from None
    return context


def _bad(message: str) -> CommandError:
    return CommandError(message, BAD_INPUT)
