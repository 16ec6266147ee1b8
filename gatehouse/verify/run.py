"""Runs every check on stacks that are already synthesized."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import typer

from constructs_lib.contract import Declared, DeclaredDns, DeclaredIngress
from gatehouse.errors import CommandError
from gatehouse.project import USE_THE_APPS_COMMAND, DeclaredStack
from gatehouse.verify.drift import find_drift
from gatehouse.verify.ingress import LiveController
from gatehouse.verify.live import Address, LiveCluster
from gatehouse.verify.own_checks import run_checks, service_of
from gatehouse.verify.results import Results
from gatehouse.verify.zones import check_zones


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `gatehouse verify`."""

    servers: Mapping[str, tuple[str, int | None]] = field(default_factory=dict)
    """The host and port of each --server, by its name. The name is empty for the one that applies to every CoreDns."""
    sample: int | None = None
    allow_no_node: bool = False
    strict: bool = False
    """Whether a warning fails the run."""


def verify_stacks(stacks: Sequence[DeclaredStack], options: Options) -> Results:
    """Compares the stacks with their clusters, and prints nothing. `report.print_report` prints the results.

    Raises CommandError if a cluster cannot be read.
    """
    given = options.servers
    _check_names(stacks, given)
    results, own = Results(allow_no_node=options.allow_no_node), []
    for stack in stacks:
        live = LiveCluster(stack)
        if not given and (embedded := live.embedded) and embedded.control_plane_only:
            return Results(no_node=embedded.no_node_notice, allow_no_node=options.allow_no_node)
        for dns in stack.declared.get("dns", []):
            at = given.get(_name(dns)) or given.get("")
            results.zones += check_zones(dns, live, Address(at[0], at[1] or 53) if at else None, options.sample)
        for controller in stack.declared.get("ingress", []):
            at = given.get(_name(controller))
            results.edges += LiveController(controller, live, at[0] if at else None).check()
        own += [(check, live) for check in stack.declared.get("checks", [])]
        try:
            results.drifts += find_drift(live, stack.releases)
        except CommandError as error:
            results.unchecked.append(f"Drift was not checked: {error}")
    results.checks = run_checks(own, given)
    return results


def _check_names(stacks: Sequence[DeclaredStack], given: Mapping[str, tuple[str, int | None]]) -> None:
    known: dict[str, str] = {}
    for stack in stacks:
        if unknown := ", ".join(sorted(stack.declared.keys() - Declared.__annotations__.keys())):
            raise CommandError(
                f"{stack.id} declares {unknown}, which this version cannot check; {USE_THE_APPS_COMMAND}"
            )
        known = {service_of(check): "check" for check in stack.declared.get("checks", [])} | known
        known |= {_name(each): "dns" for each in stack.declared.get("dns", [])}
        known |= {_name(each): "ingress" for each in stack.declared.get("ingress", [])}
    for name in given.keys() - {"", *known}:
        raise typer.BadParameter(f"the app has no {name}; it has {', '.join(known) or 'none'}", param_hint="--server")
    for name in (name for name, (_, port) in given.items() if port and known.get(name) == "ingress"):
        raise typer.BadParameter(f"{name} is asked at each of its ports; name its host alone", param_hint="--server")


def _name(declared: DeclaredDns | DeclaredIngress) -> str:
    return f"{declared['namespace']}/{declared['name']}"
