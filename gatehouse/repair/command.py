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
    """Put right what a killed deploy, an edit by hand or a lost state left behind. Deploy again afterwards.

    It lists what it would do, and asks first. Exits 3 if anything is left to repair.
    """
    from gatehouse.project import Project
    from gatehouse.repair.steps import steps_for

    project = Project.find()
    # With no look at the cluster, which would refuse to adopt the very release that is stuck.
    folders = project.synthesize(project.output, **{OFFLINE: "1"})
    steps = [(folder.name, step) for folder in folders for step in steps_for(folder)]
    for stack, step in steps:
        typer.echo(f"{stack}: {step.text}")
    if not steps:
        typer.echo("There is nothing to repair.")
    if actions := [step.run for _, step in steps if step.run]:
        question = "A deploy that is still running looks the same. If none is, and these are this app's own: go on?"
        if not yes and not (sys.stdin.isatty() and typer.confirm(question)):
            typer.echo("Nothing was changed. If no deploy is running, repair it with --yes.")
            raise typer.Exit(EXIT_CHECK_FAILED)
        for action in actions:
            action()
        typer.echo("Done. Now run `cdktf deploy '*'`, and then `gatehouse verify`.")
    if len(actions) < len(steps):
        raise typer.Exit(EXIT_CHECK_FAILED)
