"""The arguments of `gatehouse review`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gatehouse.errors import EXIT_CHECK_FAILED, EXIT_ERROR, CommandError
from gatehouse.review.model import Report, Stack


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    json = "json"


def review(
    more_plans: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    plan: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE...", help="Read the output of `terraform show -json`, one file for each stack; - is stdin."
        ),
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REV", help="Compare the code with a git revision, with no cluster or state.")
    ] = None,
    output: Annotated[Format, typer.Option("--format")] = Format.text,
    full: Annotated[bool, typer.Option("--full", help="Show every line in full.")] = False,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="LINE", help="Accept this blocked change, as a line of accepted-changes.txt does."),
    ] = None,
    post: Annotated[
        bool, typer.Option("--post", help="In CI, keep one comment on the pull request, and write the job summary.")
    ] = False,
    title: Annotated[
        str, typer.Option(help="The heading of the Markdown. Each title gets its own comment.")
    ] = "Gatehouse review",
) -> None:
    """Say in plain words what a deploy would do. Exits 3 if a change is blocked.

    With no option, plans every stack against its cluster. Example: gatehouse review --base origin/main
    """
    from gatehouse.review.judge import judge, printable
    from gatehouse.review.output import as_json, markdown, text

    if more_plans and not plan:
        raise typer.BadParameter("put --plan before the files")
    if plan and base is not None:
        raise typer.BadParameter("use --plan or --base, and not both")
    source = "plan" if plan else "live" if base is None else "code"
    try:
        accepted = [" ".join(line.split()) for line in (*_accepted_lines(), *(accept or ()))]
        report = _report([*(plan or ()), *(more_plans or ())], base, source, accepted)
    except CommandError as error:
        if not post:
            raise
        report = judge([Stack("review", error=str(error))], source)  # otherwise the old comment would stay
    title = printable(title)
    if output is Format.text:
        typer.echo(text.render(report, full=full), color=False if os.environ.get("NO_COLOR") else None)
    else:
        typer.echo((as_json.render(report) if output is Format.json else markdown.render(report, title)).encode())
    if post:
        from gatehouse.review.output.post import post as post_comment

        typer.echo(post_comment(report, title), err=True)
    if any(stack.error for stack in report.stacks):
        raise typer.Exit(EXIT_ERROR)
    if report.blocked:
        raise typer.Exit(EXIT_CHECK_FAILED)


def _report(plans: list[Path], base: str | None, source: str, accepted: list[str]) -> Report:
    from gatehouse.review.judge import judge
    from gatehouse.review.sources import code, live, plan

    try:
        stacks = plan.read_files(plans) if plans else live.plan_stacks() if base is None else code.compare_with(base)
        return judge(stacks, source, accepted)
    except RecursionError:
        raise CommandError("a value in the plan is nested too deeply to review; flatten it") from None


def _accepted_lines() -> list[str]:
    from constructs_lib.checks.errors import ConfigError
    from constructs_lib.checks.files import read_text
    from gatehouse.review.output.words import ACCEPTED_FILE
    from gatehouse.tools.layout import project_root

    path = (project_root() or Path.cwd()) / ACCEPTED_FILE
    try:
        lines = read_text(path, 2**20).splitlines() if path.exists() else []
    except ConfigError as error:
        raise CommandError(str(error)) from None
    return [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
