"""TLS and SASL towards the brokers, and what to tell the operator when they fail."""

import ssl
from dataclasses import dataclass, field
from typing import Any

from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider

from headend.eventlog.kafka.tokens import NoTokenError


@dataclass(frozen=True, slots=True)
class Login:
    """The SASL credentials for the brokers."""

    mechanism: str  # PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512
    username: str
    password: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class TokenLogin:
    """A SASL login with an OAuth token, which each new connection asks `tokens` for."""

    tokens: AbstractTokenProvider
    mechanism = "OAUTHBEARER"


@dataclass(frozen=True, slots=True)
class Security:
    """Says how to connect to the brokers: with or without TLS, and with or without a login."""

    tls: ssl.SSLContext | None = None
    login: Login | TokenLogin | None = None

    def connection_options(self) -> dict[str, Any]:
        transport = "SSL" if self.tls else "PLAINTEXT"
        if self.login is None:
            return {"security_protocol": transport, "ssl_context": self.tls}
        sasl = {"security_protocol": f"SASL_{transport}", "ssl_context": self.tls}
        sasl["sasl_mechanism"] = self.login.mechanism
        if isinstance(self.login, TokenLogin):
            return sasl | {"sasl_oauth_token_provider": self.login.tokens}
        return sasl | {"sasl_plain_username": self.login.username, "sasl_plain_password": self.login.password}

    def diagnose(self, error: Exception) -> str:
        """Which setting a failure to connect points to. Empty if the broker may simply be down."""
        cause = error.__cause__ if isinstance(error.__cause__, ssl.SSLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message}): check the CA and the broker's name"
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
            return f"TLS failed ({cause.reason}): check that the port speaks TLS, and the client certificate"
        if self.login is None:
            return ""
        if isinstance(error, NoTokenError):
            return str(error)
        if isinstance(error, errors.SaslAuthenticationFailed):
            what = "the token" if isinstance(self.login, TokenLogin) else "the user name or the password"
            return f"it refuses {what} ({self.login.mechanism})"
        if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
            return f"this port does not offer the SASL mechanism {self.login.mechanism}"
        # aiokafka checks the broker's half of a SCRAM exchange with these.
        if isinstance(error, ValueError | KeyError):
            return "it could not prove that it knows the password"
        return ""
