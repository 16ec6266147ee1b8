"""The exit codes, and the error that ends a command."""

EXIT_ERROR = 1
EXIT_CHECK_FAILED = 3


class CommandError(Exception):
    """A failure that is printed as its message alone, with exit code 1. The message names the cause and the fix."""
