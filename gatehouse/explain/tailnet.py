"""Asks how a tailnet finds and reaches a private ingress: by an extra record, and through a subnet router."""

from collections.abc import Iterator

from constructs_lib.contract import DeclaredIngress
from constructs_lib.headscale.reloader.report import RECORDS_FILE
from gatehouse.errors import CommandError
from gatehouse.health.current import health_of_objects
from gatehouse.health.hiding import safe
from gatehouse.health.workloads import Workload, is_ready
from gatehouse.review.documents import at, from_json, items
from gatehouse.review.edge.subnet_router import one_address, routes_of
from gatehouse.verify.declared import declared_resources
from gatehouse.verify.headscale_server import not_in_force
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.routes.findings import Finding, Link


def extra_record_findings(host: str, controller: DeclaredIngress, live: LiveCluster) -> list[Finding]:
    """Empty if neither the code nor the server has an extra record for the host."""
    try:
        return list(_extra_record(host, controller, live))
    except CommandError as error:
        return [Link.RECORD.not_asked(f"the extra records of {controller['tailnet']['server']}: {error}")]


def router_findings(controller: DeclaredIngress, live: LiveCluster) -> list[Finding]:
    if "tailnet" not in controller:
        return []
    try:
        found = list(_router(controller, live))
    except CommandError as error:
        found = [Link.ROUTER.not_asked(f"the subnet router {controller['tailnet']['router']}: {error}")]
    address = controller["addresses"][0]
    return [
        *found,
        Link.ROUTER.not_asked(f"whether your machine accepts routes, and the policy lets it reach {address}"),
    ]


def _extra_record(host: str, controller: DeclaredIngress, live: LiveCluster) -> Iterator[Finding]:
    server, address = controller["tailnet"]["server"], controller["addresses"][0]
    namespace, name = server.split("/")
    files = live.api.get("v1", "ConfigMap", namespace, name)
    records = items(from_json(at(files, "data", RECORDS_FILE)))
    values = sorted({safe(str(at(each, "value"))) for each in records if str(at(each, "name")).rstrip(".") == host})
    is_declared, deploy = host in controller["tailnet"]["hosts"], f"deploy the stack {live.stack.id}"
    if not values:
        if is_declared:
            yield Link.RECORD.failed(f"the tailnet of {server} has no record for {host}; the code has one, so {deploy}")
        return
    text = f"on the tailnet, {server} gives it the extra record {', '.join(values)}"
    if address not in map(one_address, values):
        yield Link.RECORD.failed(f"{text}, but the controller is at {address}" + f"; {deploy}" * is_declared)
    elif not is_ready(live.api.get("v1", "Pod", namespace, f"{name}-0")):
        yield Link.RECORD.not_asked(f"whether machines have it, as the server is not ready: {text}")
    else:
        objects = [files, live.api.get("apps/v1", "StatefulSet", namespace, name)]
        own = (each for each in declared_resources(live.stack) if (each.kind, each.subject) == ("release", server))
        reasons = [line for each in own for problem in not_in_force(each, live, objects) for line in problem.details]
        yield Link.RECORD.failed(f"{text}, which is not in force: {reasons[0]}") if reasons else Link.RECORD.ok(text)


def _router(controller: DeclaredIngress, live: LiveCluster) -> Iterator[Finding]:
    """One ready pod is enough, even one of an earlier revision. It has joined, and its routes are approved."""
    router, address = controller["tailnet"]["router"], controller["addresses"][0]
    namespace, name = router.split("/")
    if not (body := live.api.get("apps/v1", "StatefulSet", namespace, name)):
        yield Link.ROUTER.failed(f"the cluster has no subnet router {router}; deploy the stack {live.stack.id}")
        return
    if address not in map(one_address, routes_of(body)):
        yield Link.ROUTER.failed(
            f"the subnet router {router} has no route to {address}; deploy the stack {live.stack.id}"
        )
        return
    workload = Workload(live.api, body)
    ready = sum(map(is_ready, workload.all_pods))
    scaled = ", as it is scaled to 0" * (not workload.wanted)
    text = f"the subnet router {router} has {ready} of {workload.wanted} pods ready{scaled}"
    yield Link.ROUTER.ok(text) if ready else Link.ROUTER.failed(text)
    judged = Link.ROUTER.note if ready else Link.ROUTER.failed
    yield from (judged("\n".join(cause.lines)) for cause in health_of_objects(live, namespace, [body]).causes)
