"""Sets a process up for the provider that `--oidc` names."""

from contextlib import AsyncExitStack
from pathlib import Path

from headend.access.keyring import Keyring
from headend.access.oidc.provider import Provider
from headend.access.oidc.settings import read_settings
from headend.access.oidc.verifier import Verifier
from headend.cli.exits import BAD_INPUT, CommandError
from headend.console.sign_in import SignIn
from headend.serving.service import Health
from headend.tasks.supervision import background, supervise


class Oidc:
    """The provider, as the keyring, the console and `/healthz` use it. Only a console reads the client secret."""

    name = "sign-in"

    def __init__(self, file: Path, *, with_console: bool) -> None:
        try:
            settings = read_settings(file)
            secret = _secret(settings.client_secret_file) if with_console and settings.client_secret_file else ""
            self._provider = Provider(settings)
        except ValueError as error:
            raise CommandError(f"--oidc {file}: {error}", BAD_INPUT) from None
        except OSError as error:
            raise CommandError(f"--oidc {file}: ca_file: {error.strerror}", BAD_INPUT) from None
        self.sign_in = SignIn(self._provider, secret)

    async def start(self, keyring: Keyring, stack: AsyncExitStack) -> None:
        """Follow the provider's keys until the stack closes. A provider that is down does not stop the start."""
        keyring.oidc = Verifier(self._provider)
        await stack.enter_async_context(background(supervise("following the sign-in provider", self._provider.run)))

    def health(self) -> Health:
        return Health(ready=True, problems=(self._provider.problem,) if self._provider.problem else ())


def _secret(file: Path) -> str:
    try:
        secret = file.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise ValueError(f"client_secret_file: {file}: {error.strerror}") from None
    if not (secret and secret.isascii() and secret.isprintable()):
        raise ValueError(f"client_secret_file: {file} must hold one line of ASCII text")
    return secret
