"""How a command ends, for the scripts that call it."""

FAILED = 1
BAD_INPUT = 2
DRIFT = 3  # only with --fail-on-drift
HARMFUL = 4  # only with --refuse-harm
# As a shell reports SIGINT and SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141


class CommandError(Exception):
    """Ends the command with one message on standard error, which says what to do next."""

    def __init__(self, message: str, exit_code: int = FAILED) -> None:
        super().__init__(message)
        self.exit_code = exit_code
