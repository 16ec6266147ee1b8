"""The arguments of `gatehouse repair`."""

import sys
from typing import Annotated

import typer

from constructs_lib.contract import OFFLINE
from gatehouse.errors import EXIT_CHECK_FAILED


def repair(
    yes: Annotated[
        bool, typer.Option("--yes", help="Do it without asking. Be sure that no deploy is running.")
    ] = False,
) -> None:
    """Fix what a killed deploy, an edit by hand or a lost state left behind. Deploy again afterwards.

    It lists what it would do, and asks first. Exits 3 if anything is left to repair.
    """
    from gatehouse.project import Project
    from gatehouse.repair.steps import steps_for

    project = Project.find()
    # Offline, because `adopt=True` would refuse the stuck release that is to be repaired.
    folders = project.synthesize(project.output, **{OFFLINE: "1"})
    steps = [(folder.name, step) for folder in folders for step in steps_for(folder)]
    for stack, step in steps:
        typer.echo(f"{stack}: {step.text}")
    if not steps:
        typer.echo("There is nothing to repair.")
    if actions := [step.run for _, step in steps if step.run]:
        question = "Repair these? Be sure that no deploy is running, and that they belong to this app."
        if not yes and not (sys.stdin.isatty() and typer.confirm(question)):
            typer.echo("Nothing was changed. If no deploy is running, repair it with --yes.")
            raise typer.Exit(EXIT_CHECK_FAILED)
        for action in actions:
            action()
        typer.echo("Done. Now deploy every stack, and then run `gatehouse verify`.")
    if len(actions) < len(steps):
        raise typer.Exit(EXIT_CHECK_FAILED)
