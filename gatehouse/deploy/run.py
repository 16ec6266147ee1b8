"""One run of `gatehouse deploy`: what comes before and after the applies, and how it ends."""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from gatehouse.deploy.applying import EarlyStop
from gatehouse.deploy.flow import Deploy
from gatehouse.deploy.gate import Refused, Rules
from gatehouse.deploy.interrupts import Interrupted, Interrupts
from gatehouse.deploy.output import Output
from gatehouse.deploy.progress import components_of
from gatehouse.deploy.stacks import AppStack, synthesize
from gatehouse.errors import EXIT_CHECK_FAILED, CommandError
from gatehouse.project import DeclaredStack, Project
from gatehouse.review.judge import judge, printable
from gatehouse.review.model import Stack
from gatehouse.review.output.post import post
from gatehouse.terraform import program
from gatehouse.verify.report import print_report
from gatehouse.verify.run import Options, _check_names, verify_stacks

SETTLING_SECONDS = 10  # for a controller to load a new route, and a node to learn of a new Service
_REPAIR = "Run `gatehouse repair`, and deploy again."


def run(read_rules: Callable[[], Rules], early_stop: EarlyStop, checks: Options) -> int:
    """Returns the exit code, or raises CommandError."""
    program()
    project, interrupts, deploy = Project.find(), Interrupts(), None
    with interrupts.handled():
        try:
            rules, output = read_rules(), Output(project.output)
            stacks = _synthesized(project, rules, output)
            declared = [stack.declared for stack in stacks if stack.declared]
            _check_names(declared, checks.servers)
            for warning in dict.fromkeys(warning for stack in stacks for warning in stack.warnings):
                output.say(f"warning: {printable(warning)}")
            private = tempfile.TemporaryDirectory(prefix="gatehouse-")  # only this user can enter it
            try:
                deploy = Deploy(Path(private.name), rules, early_stop, output, interrupts)
                deploy.run(stacks)
            except Refused as refusal:
                done = "Nothing more was changed" if deploy and deploy.changed else "Nothing was changed"
                output.say(f"{done}, because {refusal}.")
                if not (deploy and deploy.failed):
                    return refusal.exit_code
            finally:
                with interrupts.deferred():
                    private.cleanup()
            assert deploy
            if deploy.failed:
                raise CommandError(_failure(deploy, output))
            output.say("")
            return _verify(declared, checks, output, just_changed=bool(deploy.changed))
        except Interrupted:
            raise CommandError(_interruption(deploy)) from None


def _synthesized(project: Project, rules: Rules, output: Output) -> list[AppStack]:
    try:
        return synthesize(project)
    except CommandError as error:
        if rules.post_title is not None:  # otherwise the old comment would stay
            output.say(post(judge([Stack("deploy", error=str(error))], "live"), rules.post_title))
        raise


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


def _interruption(deploy: Deploy | None) -> str:
    if deploy is None or not deploy.changed:
        return "the deploy was interrupted before it changed anything."
    return f"the deploy was interrupted. {_REPAIR if _needs_repair(deploy) else 'Deploy again to finish it.'}"


def _needs_repair(deploy: Deploy) -> bool:
    return any(outcome.needs_repair for outcome in deploy.failed.values())
