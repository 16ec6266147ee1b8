"""The arguments of `gatehouse deploy`."""

from pathlib import Path
from typing import Annotated

import typer

from gatehouse.errors import CommandError
from gatehouse.review.command import DEFAULT_TITLE, accepted_lines, team_rules
from gatehouse.verify.command import ViaOption, parse_server
from gatehouse.verify.defaults import EXPIRY_DAYS, Via


def deploy(
    yes: Annotated[bool, typer.Option("--yes", help="Apply without asking. A blocked change still stops it.")] = False,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="LINE", help="Accept this blocked change, as a line of accepted-changes.txt does."),
    ] = None,
    expect: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Stop unless the changes are those of this `review --format json`."),
    ] = None,
    expect_base: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Stop if the plan has a change that `review --base REV` does not show."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Show every line of the review in full.")] = False,
    post: Annotated[
        bool, typer.Option("--post", help="In CI, write the review to the job summary and the pull request.")
    ] = False,
    title: Annotated[str, typer.Option(help="The heading of what --post writes.")] = DEFAULT_TITLE,
    early_stop: Annotated[
        bool, typer.Option(help="Roll a release back once its pods fail for good, instead of at its timeout.")
    ] = True,
    patience: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="Give such a failure this much more time to heal.")
    ] = 0,
    server: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAMESPACE/NAME=]HOST[:PORT]", help="Where to ask afterwards, as in `gatehouse verify`."),
    ] = None,
    allow_no_node: Annotated[
        bool, typer.Option("--allow-no-node", help="Exit 0 on an embedded cluster that has no node to run pods.")
    ] = False,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Verify N names and types of each zone, picked at random.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 3 if the verification has a warning, or could not check something.")
    ] = False,
    expiry_days: Annotated[
        int,
        typer.Option(min=0, max=36500, metavar="DAYS", help="Warn of a certificate or key that expires this soon."),
    ] = EXPIRY_DAYS,
    via: ViaOption = Via.auto,
) -> None:
    """Plan every stack, show the review, ask, apply those very plans, and verify.

    Exits 1 if a plan or an apply fails. Exits 3 if a change is blocked, unexpected or not approved, or if the
    verification fails. Example: gatehouse deploy --yes --expect-base 'HEAD^1'
    """
    from concurrent.futures import ThreadPoolExecutor

    from gatehouse.deploy.interrupts import Interrupted, Interrupts
    from gatehouse.deploy.stacks import synthesize
    from gatehouse.project import Project
    from gatehouse.terraform import program

    if expect is not None and expect_base is not None:
        raise typer.BadParameter("use --expect or --expect-base, and not both")
    if patience and not early_stop:
        raise typer.BadParameter("--patience has no effect with --no-early-stop; drop one")
    servers = {name: (host, port) for name, host, port in map(parse_server, server or ())}
    accepted, project, interrupts = accepted_lines(accept or ()), Project.find(), Interrupts()
    program()
    with interrupts.handled(), ThreadPoolExecutor(1) as pool:
        try:
            synthesis = pool.submit(synthesize, project)  # it runs while the rest of the command is imported
            from gatehouse.deploy.applying import EarlyStop
            from gatehouse.deploy.expected import expected_review
            from gatehouse.deploy.gate import Rules
            from gatehouse.deploy.run import run
            from gatehouse.verify.run import Options

            expected = expected_review(expect, expect_base)
            rules = Rules(
                yes=yes,
                accepted=accepted,
                of_the_team=team_rules(expect_base),
                expected=expected,
                full=full,
                post_title=title if post else None,
            )
            checks = Options(
                servers=servers,
                sample=sample,
                allow_no_node=allow_no_node,
                strict=strict,
                expiry_days=expiry_days,
                via=via,
            )
            raise typer.Exit(run(project, synthesis, rules, EarlyStop(early_stop, patience), checks, interrupts))
        except Interrupted:
            raise CommandError("the deploy was interrupted before it changed anything.") from None
