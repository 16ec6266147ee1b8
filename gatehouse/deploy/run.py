"""One run of `gatehouse deploy`: what comes before and after the applies, and how it ends."""

import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from gatehouse.deploy.applying import EarlyStop
from gatehouse.deploy.flow import Deploy
from gatehouse.deploy.gate import Refused, Rules
from gatehouse.deploy.interrupts import Interrupted, Interrupts
from gatehouse.deploy.output import Output
from gatehouse.deploy.progress import components_of
from gatehouse.deploy.stacks import AppStack
from gatehouse.errors import EXIT_CHECK_FAILED, CommandError
from gatehouse.project import DeclaredStack, Project
from gatehouse.review.judge import judge, printable
from gatehouse.review.model import Stack
from gatehouse.review.output.post import post
from gatehouse.verify.report import print_report
from gatehouse.verify.run import Options, check_names, verify_stacks

SETTLING_SECONDS = 10  # for a controller to load a new route, and a node to learn of a new Service
_REPAIR = "Run `gatehouse repair`, and deploy again."


def run(
    project: Project,
    synthesis: Future[list[AppStack]],
    rules: Rules,
    early_stop: EarlyStop,
    checks: Options,
    interrupts: Interrupts,
) -> int:
    """Returns the exit code, or raises CommandError. It raises Interrupted only if nothing was changed."""
    output = Output(project.output)
    stacks = _synthesized(synthesis, rules, output)
    declared = [stack.declared for stack in stacks if stack.declared]
    check_names(declared, checks.servers)
    private = tempfile.TemporaryDirectory(prefix="gatehouse-")  # only this user can enter it
    deploy = Deploy(Path(private.name), rules, early_stop, output, interrupts)
    try:
        try:
            deploy.run(stacks)
        except Refused as refusal:
            output.say(f"Nothing {'more ' * bool(deploy.changed)}was changed, because {refusal}.")
            if not deploy.failed:
                return refusal.exit_code
        finally:
            with interrupts.deferred():
                private.cleanup()
        if deploy.failed:
            raise CommandError(_failure(deploy, output))
        output.say("")
        return _verify(declared, checks, output, just_changed=bool(deploy.changed))
    except Interrupted:
        if not deploy.changed:
            raise
        fix = _REPAIR if _needs_repair(deploy) else "Deploy again to finish it."
        raise CommandError(f"the deploy was interrupted. {fix}") from None


def _synthesized(synthesis: Future[list[AppStack]], rules: Rules, output: Output) -> list[AppStack]:
    try:
        stacks = synthesis.result()
    except CommandError as error:
        if rules.post_title is not None:  # otherwise the old comment would stay
            output.say(post(judge([Stack("deploy", error=str(error))], "live"), printable(rules.post_title)))
        raise
    for warning in dict.fromkeys(warning for stack in stacks for warning in stack.warnings):
        output.say(f"warning: {printable(warning)}")
    return stacks


def _verify(stacks: Sequence[DeclaredStack], checks: Options, output: Output, *, just_changed: bool) -> int:
    if not stacks:
        output.say("No stack has a Cluster, so nothing was verified.")
        return 0
    deadline = time.monotonic() + SETTLING_SECONDS * just_changed
    while not (results := verify_stacks(stacks, checks)).passed and not results.no_node and time.monotonic() < deadline:
        time.sleep(1)
    print_report(results)
    if not results.passed:
        output.say("", "Every planned change is applied, but the checks of `gatehouse verify` did not pass.")
    return 0 if results.passed else EXIT_CHECK_FAILED


def _failure(deploy: Deploy, output: Output) -> str:
    places = [
        f"{name} ({', '.join(failed)})" if (failed := components_of(outcome.failed)) else name
        for name, outcome in sorted(deploy.failed.items())
    ]
    skipped = [f"Not applied, because they come after it: {', '.join(deploy.skipped)}."] * bool(deploy.skipped)
    fix = _REPAIR if _needs_repair(deploy) else "Correct the cause above, and deploy again."
    return "\n".join([f"the deploy failed in {', '.join(places)}.", *skipped, f"{fix} The log is {output.log_file}"])


def _needs_repair(deploy: Deploy) -> bool:
    return any(outcome.needs_repair for outcome in deploy.failed.values())
