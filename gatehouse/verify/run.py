"""Runs every check on stacks that are already synthesized."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import typer

from constructs_lib.contract import REMOVED_STACK_STEPS, Declared, DeclaredDns, DeclaredGateway, DeclaredIngress
from constructs_lib.kube.certificates import Certificate
from gatehouse.errors import CommandError
from gatehouse.owners import find_left_behind
from gatehouse.project import USE_THE_APPS_COMMAND, DeclaredStack
from gatehouse.verify.against.address import OldAddress, by_controller
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.certificates import certificate_problems, staging_by_secret, staging_problems
from gatehouse.verify.challenges import challenge_problems
from gatehouse.verify.components import ResourceResult, check_resource
from gatehouse.verify.declared import declared_resources
from gatehouse.verify.defaults import EXPIRY_DAYS, Via
from gatehouse.verify.expiry import expiring
from gatehouse.verify.external_dns import record_problems
from gatehouse.verify.followed import with_status
from gatehouse.verify.gateway import LiveGateway, live_gateways
from gatehouse.verify.ingress import EdgeResult, LiveController
from gatehouse.verify.live import Address, LiveCluster
from gatehouse.verify.own_checks import run_checks, service_of
from gatehouse.verify.problem import Problem, ProblemKind
from gatehouse.verify.results import Results
from gatehouse.verify.routes.client import as_curl
from gatehouse.verify.routes.issued_by import is_from_staging
from gatehouse.verify.routes.raw import open_ingresses
from gatehouse.verify.secrets import certificate_files
from gatehouse.verify.strays import Owners
from gatehouse.verify.zones import check_zones

Servers = Mapping[str, tuple[str, int | None]]

THREADS = 8


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `gatehouse verify`."""

    servers: Servers = field(default_factory=dict)
    """The host and port of each --server, by its name. The name is empty for the one that applies to every CoreDns."""
    against: Sequence[OldAddress] = ()
    """The old controllers to compare ours with. With any, nothing else is checked."""
    sample: int | None = None
    allow_no_node: bool = False
    strict: bool = False
    """Whether a warning, or something that could not be checked, fails the run."""
    expiry_days: int = EXPIRY_DAYS
    via: Via = Via.auto


def verify_stacks(stacks: Sequence[DeclaredStack], options: Options) -> Results:
    """Compares the stacks with their clusters, and prints nothing. `report.print_report` prints the results.

    Raises CommandError if a cluster cannot be read.
    """
    given = options.servers
    check_names(stacks, given)
    names = [_name(each) for stack in stacks for each in stack.declared.get("ingress", [])]
    olds = by_controller(options.against, dict.fromkeys(names)) if options.against else {}
    results = Results(allow_no_node=options.allow_no_node, strict=options.strict, via=options.via)
    clusters = [LiveCluster(stack, options.via) for stack in stacks]
    for live in clusters:
        if not given and (embedded := live.embedded) and embedded.control_plane_only:
            results.no_node = embedded.no_node_notice
            return results
    if olds:
        _add_comparisons(results, clusters, given, olds)
        return results
    readable = list(_readable(clusters, given, results))
    declared = [(live, each) for live in readable for each in declared_resources(live.stack)]
    files = certificate_files(each for _, each in declared)
    controllers, gateways = live_controllers(clusters, given, files), live_gateways(clusters, given)
    own = [(check, live) for live in clusters for check in live.stack.declared.get("checks", [])]
    with ThreadPoolExecutor(THREADS) as pool:
        checks = pool.submit(run_checks, own, given)
        edges = [pool.submit(controller.check) for controller in controllers]
        through = [pool.submit(gateway.check) for gateway in gateways]
        zones = [
            pool.submit(check_zones, with_status(each, live), live, dns_server(each, given), options.sample)
            for live in clusters
            for each in live.stack.declared.get("dns", [])
        ]
        resources = [pool.submit(check_resource, each, live, options.expiry_days) for live, each in declared]
        _add_left_behind(results, [live.stack for live in readable])
        results.problems += _challenge_problems(clusters, readable, given, results.unchecked)
    results.checks = checks.result()
    results.zones = [result for future in zones for result in future.result()]
    compared = [future.result() for future in resources]
    _add_resources(results, compared)
    for controller, future in zip(controllers, edges, strict=True):
        results.edges += future.result()
        _add_strays(results, controller, Owners(controller.live, stacks, compared))
        results.problems += _expiring(controller, future.result(), results.problems, options.expiry_days)
    for gateway, future in zip(gateways, through, strict=True):
        owners = Owners(gateway.live, stacks, compared)
        results.edges += [*future.result(), *gateway.leftovers(owners.stacks, owners.copies)]
        results.problems += _expiring(gateway, future.result(), results.problems, options.expiry_days)
    servers = [*(each.live for each in controllers), *(each.live for each in gateways)]
    by_stack = [(live, done.result()) for live, done in zip(servers, (*edges, *through), strict=True)]
    _add_certificates(results, clusters, readable, by_stack)
    results.detours = {service: reason for live in clusters for service, reason in live.detours.items()}
    results.problems += [problem for live in readable for problem in record_problems(live)]
    results.examples = list(_examples(results.edges)) if results.passed else []
    return results


def live_controllers(
    clusters: Sequence[LiveCluster], given: Servers, files: Mapping[tuple[str, str, str], Certificate]
) -> list[LiveController]:
    stacks = [live.stack for live in clusters]
    return [
        LiveController(
            each, live, (given.get(_name(each)) or (None,))[0], files, staging_by_secret(stacks, live.stack.context)
        )
        for live in clusters
        for each in live.stack.declared.get("ingress", [])
    ]


def _add_comparisons(
    results: Results, clusters: Sequence[LiveCluster], given: Servers, olds: Mapping[str, OldAddress]
) -> None:
    from gatehouse.verify.against.controller import compare_controller  # only this run needs the importer

    for each in live_controllers(clusters, given, {}):
        if each.name in olds:
            results.against.append(compare_controller(each, olds[each.name], (given.get(each.name) or (None,))[0]))
    results.detours = {service: reason for live in clusters for service, reason in live.detours.items()}


def _examples(edges: Sequence[EdgeResult]) -> Iterator[list[str]]:
    """Picks one route for each scheme, and prefers one whose app answers."""
    ranked = sorted(edges, key=lambda edge: (bool(edge.not_asked), not any(" 2" in text for text in edge.answers)))
    for scheme in ("http", "https"):
        if request := next((edge.examples[scheme] for edge in ranked if scheme in edge.examples), None):
            yield as_curl(request)


def _readable(clusters: Sequence[LiveCluster], given: Servers, results: Results) -> Iterator[LiveCluster]:
    """With --server, the addresses can be asked even if a cluster cannot be read. Without, that is an error."""
    asks = any(live.stack.declared.get("dns") for live in clusters) if given.keys() == {""} else bool(given)
    for live in clusters:
        try:
            live.api.ping()
        except CommandError as error:
            if not asks:
                raise
            results.unchecked.append(f"Drift was not checked, and nothing was compared with the cluster: {error}")
        else:
            yield live


def _add_resources(results: Results, compared: Sequence[ResourceResult]) -> None:
    results.compared = sum(not result.unchecked.keys() - {"Drift"} for result in compared)
    results.problems += [problem for result in compared for problem in result.problems]
    results.drifts += [result.drift for result in compared if result.drift]
    refusals = {what: reason for result in compared for what, reason in result.unchecked.items()}
    results.unchecked += [f"{what} was not checked: {reason}" for what, reason in refusals.items()]


def _add_left_behind(results: Results, stacks: Sequence[DeclaredStack]) -> None:
    put_back = "If a deploy does not remove that, put it back into the code, deploy every stack, and then remove it."
    try:
        for each in find_left_behind(stacks):
            kind = ProblemKind.REMOVED_COMPONENT if each.in_code else ProblemKind.REMOVED_STACK
            advice = put_back if each.in_code else REMOVED_STACK_STEPS
            title = f"{each.id}: {each.sentence}"
            results.problems.append(Problem(kind, each.id, "", title, advice=advice, warning=each.in_code))
    except ForbiddenError as error:
        results.unchecked.append(f"It was not checked whether a stack has left the code: {error}")


def _add_strays(results: Results, controller: LiveController, owners: Owners) -> None:
    if controller.objects is not None:
        advice = partial(owners.how_to_remove, controller=controller.declared)
        results.edges += controller.leftovers(owners.copies, advice)
        results.problems += owners.undeclared(controller.declared)
        results.problems += open_ingresses(controller.declared, controller.site.engine, controller.live)


def _add_certificates(
    results: Results,
    clusters: Sequence[LiveCluster],
    readable: Sequence[LiveCluster],
    asked: Sequence[tuple[LiveCluster, Sequence[EdgeResult]]],
) -> None:
    stacks, staging = [live.stack for live in clusters], {}
    for live in clusters:
        served = [
            (edge, edge.certificate) for its, edges in asked for edge in edges if its is live and edge.certificate
        ]
        if live in readable:
            results.problems += certificate_problems(live, {edge.tls_secret for edge, _ in served}, results.unchecked)
        seen = {
            edge.tls_secret or edge.what: edge.what.partition("/")[0] for edge, c in served if is_from_staging(c.der)
        }
        for problem in staging_problems(live.stack, staging_by_secret(stacks, live.stack.context), seen):
            staging[live.stack.context, problem.subject] = problem
    results.problems += staging.values()


def _challenge_problems(
    clusters: Sequence[LiveCluster], readable: Sequence[LiveCluster], given: Servers, unchecked: list[str]
) -> Iterator[Problem]:
    """The challenge server deploys with its CoreDns, and the issuers that share it may be in any stack."""
    declared = {
        (live.stack.context, challenges["dns"]): challenges
        for live in clusters
        for issuer in live.stack.declared.get("issuers", [])
        if (challenges := issuer["challenges"])
    }
    for live, server in ((its, each) for its in clusters for each in its.stack.declared.get("dns", [])):
        if challenges := declared.get((live.stack.context, _name(server))):
            yield from challenge_problems(
                challenges, server, live, dns_server(server, given), unchecked, readable=live in readable
            )


def _expiring(
    controller: LiveController | LiveGateway, edges: Sequence[EdgeResult], known: Sequence[Problem], days: int
) -> list[Problem]:
    """Warns once of each served certificate, and not at all if its Secret already has a warning."""
    warned = {problem.subject for problem in known if problem.kind is ProblemKind.EXPIRING}
    found = []
    for edge in edges:
        if edge.certificate and (subject := edge.tls_secret or edge.what) not in warned:
            what, advice = (
                f"The certificate of {edge.what.partition('/')[0]}",
                "Renew it, or see why its issuer has not.",
            )
            found += expiring(controller.live.stack.id, subject, what, edge.certificate.expires, days, advice)
            warned.add(subject)
    return found


def dns_server(declared: DeclaredDns, given: Servers) -> Address | None:
    at = given.get(_name(declared)) or given.get("")
    return Address(at[0], at[1] or 53) if at else None


def check_names(stacks: Sequence[DeclaredStack], given: Servers) -> None:
    known: dict[str, str] = {}
    for stack in stacks:
        if unknown := ", ".join(sorted(stack.declared.keys() - Declared.__annotations__.keys())):
            raise CommandError(
                f"{stack.id} declares {unknown}, which this version cannot check; {USE_THE_APPS_COMMAND}"
            )
        known = {service_of(check): "check" for check in stack.declared.get("checks", [])} | known
        known |= {_name(each): "dns" for each in stack.declared.get("dns", [])}
        known |= {_name(each): "ingress" for each in stack.declared.get("ingress", [])}
        known |= {_name(each): "ingress" for each in stack.declared.get("gateways", [])}
    for name in given.keys() - {"", *known}:
        raise typer.BadParameter(f"the app has no {name}; it has {', '.join(known) or 'none'}", param_hint="--server")
    for name in (name for name, (_, port) in given.items() if port and known.get(name) == "ingress"):
        raise typer.BadParameter(f"{name} is asked at each of its ports; name its host alone", param_hint="--server")


def _name(declared: DeclaredDns | DeclaredIngress | DeclaredGateway) -> str:
    return f"{declared['namespace']}/{declared['name']}"
