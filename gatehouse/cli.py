"""The command line. Each command imports what it needs when it runs, so that `--help` stays quick."""

import sys

import typer

from gatehouse.errors import EXIT_ERROR, CommandError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def gatehouse() -> None:
    """The network edge of a Kubernetes cluster. Exit codes: 0 fine, 1 error, 2 wrong usage, 3 a check said no."""


def main() -> None:
    try:
        app(prog_name="gatehouse")
    except CommandError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_ERROR)
