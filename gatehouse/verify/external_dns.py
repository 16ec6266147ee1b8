"""Checks that an external-dns can see the hosts that it is handed, and that it finds the right address for them.

It does not ask your provider's zone, which external-dns writes a minute or so after a deploy.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from constructs_lib.contract import DeclaredGateway, DeclaredIngress
from constructs_lib.routing.records import EXTERNAL_DNS, HANDED, external_dns_settings
from gatehouse.review.documents import at, items, mapping
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.followed import answers_for, in_status, listed, live_answers, named, stale_records
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.problem import Problem, ProblemKind

Server = DeclaredIngress | DeclaredGateway
_PROGRAM = "external-dns"


@dataclass(frozen=True)
class Instance:
    """A Deployment of external-dns."""

    name: str
    arguments: Sequence[str]
    ready: bool

    def flag(self, name: str) -> list[str]:
        following = zip(self.arguments, [*self.arguments[1:], ""], strict=False)
        pairs = ((each.partition("="), then) for each, then in following)
        return [value if equals else then for (key, equals, value), then in pairs if key == f"--{name}"]

    def why_blind(self, host: str, source: str, namespace: str, class_name: str | None) -> str | None:
        """Says why it would not do with a host as the code asks. A flag that is set in its environment is not seen."""
        if not self.ready:
            return "has no ready pod"
        if (prefix := "".join(self.flag("annotation-prefix")[-1:])) and prefix not in EXTERNAL_DNS:
            return f"has --annotation-prefix={prefix}, so it cannot tell which hosts it is handed, and takes them all"
        if self.flag("source") and source not in self.flag("source"):
            return f"lacks --source={source}"
        if (domains := [each for each in self.flag("domain-filter") if each]) and not _is_under(host, domains):
            return f"has --domain-filter={','.join(domains)}"
        if _is_under(host, excluded := self.flag("exclude-domains")):
            return f"has --exclude-domains={','.join(excluded)}"
        if class_name and (classes := self.flag("ingress-class")) and class_name not in classes:
            return f"lacks --ingress-class={class_name}"
        if (only := "".join(self.flag("namespace")[-1:])) and only != namespace:
            return f"has --namespace={only}"
        return None


def _is_under(host: str, domains: Collection[str]) -> bool:
    """As in external-dns, a filter that starts with a dot leaves out the domain itself."""
    return any(host.endswith(each) if each[0] == "." else f".{host}".endswith(f".{each}") for each in _plain(domains))


def _plain(domains: Collection[str]) -> Iterator[str]:
    return filter(None, (each.strip().lower().removesuffix(".") for each in domains))


def _instances(live: LiveCluster) -> Iterator[Instance]:
    for found in live.api.every("apps/v1", "Deployment"):
        for container in items(at(found, "spec", "template", "spec", "containers")):
            image = str(container.get("image")).partition("@")[0].rpartition("/")[2].partition(":")[0]
            if _PROGRAM in (image, container.get("name")):
                arguments = [str(each) for key in ("command", "args") for each in items(container.get(key))]
                name = f"{found['metadata']['namespace']}/{found['metadata']['name']}"
                yield Instance(name, arguments, bool(at(found, "status", "readyReplicas")))


def unseen_hosts(
    subject: str, routes: Collection[tuple[str, str, str]], class_name: str | None, live: LiveCluster
) -> Iterator[Problem]:
    """`routes` has the host of each handed route, its namespace, and the `--source` that reads its kind.

    These are warnings, as an external-dns may also run outside the cluster.
    """
    try:
        instances = list(_instances(live)) if routes else []
    except ForbiddenError as error:
        title = f"It was not checked whether external-dns sees the hosts of {subject}: {error}"
        yield Problem(ProblemKind.UNHEALTHY, live.stack.id, subject, title, warning=True)
        return
    seen, lines = set(), {}
    for host, namespace, source in sorted(routes):
        reasons = {each.name: each.why_blind(host, source, namespace, class_name) for each in instances}
        seen |= {host} if None in reasons.values() else set()
        why = "; ".join(f"{name} {reason}" for name, reason in reasons.items())
        lines[host] = f"{host}: {why or 'no Deployment of the cluster runs external-dns'}"
    if details := [line for host, line in lines.items() if host not in seen]:
        title = f"No external-dns writes the records of some hosts that {subject} hands over"
        yield Problem(ProblemKind.UNHEALTHY, live.stack.id, subject, title, details, warning=True)


def handed_problems(server: Server, live: LiveCluster, only: str | None = None) -> Iterator[Problem]:
    """Checks every host that a controller or a gateway hands over, or `only` one."""
    if "class" in server:
        return _at_controller(cast(DeclaredIngress, server), live, only)
    return _at_gateway(server, live, only)


def _at_controller(controller: DeclaredIngress, live: LiveCluster, only: str | None) -> Iterator[Problem]:
    records, subject = controller.get("records"), f"{controller['namespace']}/{controller['name']}"
    hosts = {host for host in (records["external_dns"] if records else ()) if only in (None, host)}
    if not records or not hosts:
        return
    routes = [route for route in controller["routes"] if route["host"] in hosts]
    yield from unseen_hosts(
        subject, {(r["host"], r["namespace"], "ingress") for r in routes}, controller["class"], live
    )
    follows, details = records["follows"], []
    wanted = live_answers(follows, live) if follows else None
    for route in routes:
        if not (ingress := live.find("ingress", route["namespace"], route["ingress"])):
            continue  # the check of the route reports that
        if (targets := _targets(ingress)) is None:
            details.append(f"{route['host']}: its Ingress is not marked as handed over")
        elif follows and (found := answers_for(targets)) != wanted:
            there = f"{named(follows)} is at {listed(wanted or set()) or 'no address'}"
            details.append(f"{route['host']}: its Ingress gives {listed(found) or 'no address'}, but {there}")
    if details:
        title = f"external-dns does not get the right address for some hosts of {subject}"
        advice = "Deploy the stacks of their routes, and see that the controller's pods are ready."
        yield Problem(ProblemKind.DIFFERS, live.stack.id, subject, title, list(dict.fromkeys(details)), advice)


def _at_gateway(gateway: DeclaredGateway, live: LiveCluster, only: str | None) -> Iterator[Problem]:
    """external-dns takes the address from the gateway itself, so only its flags can be wrong."""
    hosts, routes = set(gateway["records"]["external_dns"]), set()
    for route in (route for route in gateway["routes"] if route["host"] in hosts and only in (None, route["host"])):
        for each in gateway["objects"][f"{route['namespace']}/{route['ingress']}"][:1]:
            routes.add((route["host"], route["namespace"], f"gateway-{each['kind'].lower()}"))
    return unseen_hosts(f"{gateway['namespace']}/{gateway['name']}", routes, None, live)


def record_problems(live: LiveCluster) -> Iterator[Problem]:
    """Checks all the records of a stack that its code does not fix: those handed over, and those that follow."""
    for server in live.stack.declared.get("dns", []):
        yield from stale_records(server, live)
    for controller in live.stack.declared.get("ingress", []):
        yield from handed_problems(controller, live)
    for gateway in live.stack.declared.get("gateways", []):
        yield from handed_problems(gateway, live)


def _targets(ingress: Object) -> list[str] | None:
    """What external-dns reads from an Ingress: its annotation, or else its status. None if it is not handed over."""
    settings = external_dns_settings(mapping(at(ingress, "metadata", "annotations")))
    if settings.get("controller") != HANDED:
        return None
    return settings["target"].split(",") if settings.get("target") else in_status(ingress)
