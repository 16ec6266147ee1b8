"""The arguments of `gatehouse review`."""

import os
from collections.abc import Callable, Collection, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from gatehouse.errors import EXIT_CHECK_FAILED, EXIT_ERROR, CommandError
from gatehouse.review.model import TEAM_RULE, Report, Stack

if TYPE_CHECKING:
    from gatehouse.review.judge import Amend

DEFAULT_TITLE = "Gatehouse review"
_T = TypeVar("_T")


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
    ] = DEFAULT_TITLE,
    fail_on_changes: Annotated[
        bool, typer.Option("--fail-on-changes", help="Exit 3 if a deploy would change anything, as a check for drift.")
    ] = False,
    rules_from: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Also apply this revision's review_rules.py. --base does so by itself."),
    ] = None,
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
    if rules_from is not None and base is not None:
        raise typer.BadParameter("--base applies the rules of its revision; drop --rules-from")
    source = "plan" if plan else "live" if base is None else "code"
    try:
        accepted = accepted_lines(accept or ())
        stacks = _stacks([*(plan or ()), *(more_plans or ())], base)
        report = judged(stacks, source, accepted, team_rules(rules_from if base is None else base))
    except CommandError as error:
        if not post:
            raise
        stacks = [Stack("review", error=str(error))]  # otherwise the old comment would stay
        report = judge(stacks, source)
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
    if fail_on_changes and (changing := _changing(stacks, report)):
        typer.echo(f"A deploy would change {', '.join(changing)}, and --fail-on-changes is given.", err=True)
        raise typer.Exit(EXIT_CHECK_FAILED)


def _stacks(plans: list[Path], base: str | None) -> list[Stack]:
    from gatehouse.review.sources import plan

    if plans:
        return _within_means(lambda: plan.read_files(plans))
    from gatehouse.review.sources import code, live

    return _within_means(lambda: live.plan_stacks() if base is None else code.compare_with(base))


def judged(
    stacks: Sequence[Stack], source: str, accepted: Collection[str] = (), rules: "Amend | None" = None
) -> Report:
    from gatehouse.review.judge import judge

    return _within_means(lambda: judge(stacks, source, accepted, rules))


def _within_means(work: Callable[[], _T]) -> _T:
    """Turns a lack of stack or of memory into an error that says what to do."""
    try:
        return work()
    except RecursionError:
        problem = "a value in the plan is nested too deeply to review; flatten it"
    except MemoryError:
        problem = "the review ran out of memory; give it more, or plan the stack in parts"
    raise CommandError(problem)  # only here has the memory that `work` held been freed


def team_rules(revision: str | None) -> "Amend | None":
    """Returns the project's own rules, with those that it had at `revision`, or None if there are none."""
    from gatehouse.review.team_rules.location import had_rules, has_rules
    from gatehouse.tools.layout import project_root

    root = project_root() or Path.cwd()
    if not has_rules(root) and (revision is None or not had_rules(root, revision)):
        return None
    from gatehouse.review.team_rules.applying import TeamRules

    return TeamRules(root, revision)


def _changing(stacks: Sequence[Stack], report: Report) -> list[str]:
    """Names the stacks that have a change, even one that is too small for a line in the review."""
    return [
        reviewed.name
        for stack, reviewed in zip(stacks, report.stacks, strict=True)
        if any(not finding.subject.startswith(TEAM_RULE) for finding in reviewed.findings)
        or any(resource.before != resource.after for resource in stack.resources)
    ]


def accepted_lines(given: Sequence[str]) -> list[str]:
    """Returns the lines of the project's file of accepted changes, and those given with --accept."""
    from constructs_lib.checks.errors import ConfigError
    from constructs_lib.checks.files import read_text
    from gatehouse.review.output.words import ACCEPTED_FILE
    from gatehouse.tools.layout import project_root

    path = (project_root() or Path.cwd()) / ACCEPTED_FILE
    try:
        lines = read_text(path, 2**20).splitlines() if path.exists() else []
    except ConfigError as error:
        raise CommandError(str(error)) from None
    committed = (line for line in lines if line.strip() and not line.lstrip().startswith("#"))
    return [" ".join(line.split()) for line in (*committed, *given)]
