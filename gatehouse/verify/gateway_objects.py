"""Compares a gateway's routes with the objects in the cluster, and reads what the gateway says about them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from constructs_lib.checks.arguments import release_name
from constructs_lib.contract import DeclaredGateway, DeclaredRoute
from constructs_lib.ingress.gateway.waiter.acceptance import API_VERSION, FEATURES, ROUTE_KINDS, objections
from gatehouse.health.hiding import safe
from gatehouse.project import DeclaredStack
from gatehouse.review.documents import at, items, mapping
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.objects import name_of
from gatehouse.verify.routes.findings import Finding, Link
from gatehouse.verify.routes.matching import behaviour_of

_CRD = "gateways.gateway.networking.k8s.io"
_RELEASE = "meta.helm.sh/release-name"


class GatewayObjects:
    def __init__(self, declared: DeclaredGateway, live: LiveCluster) -> None:
        """Raises CommandError if the cluster cannot be read at all."""
        self._declared, self._live = declared, live
        self.name = f"{declared['namespace']}/{declared['name']}"
        self.gateway: Object = {}
        """Empty if it does not exist, or if it is `unread`."""
        self.unread = ""
        """The API server's refusal. An app's team may have no right to read another team's Gateway."""
        try:
            self.gateway = live.api.get(API_VERSION, "Gateway", declared["namespace"], declared["name"])
        except ForbiddenError as error:
            self.unread = str(error)

    def listener(self, name: str) -> Object:
        return next((each for each in items(at(self.gateway, "spec", "listeners")) if each["name"] == name), {})

    def gateway_findings(self, protocols: dict[str, str]) -> Iterator[Finding]:
        """`protocols` has the protocol that each of a route's listeners must have."""
        if self.unread:
            yield Link.CONTROLLER.not_asked(f"the state of the Gateway itself: {self.unread}")
            return
        if not self.gateway:
            yield Link.CONTROLLER.failed(self._why_absent())
            return
        yield from _unready(f"the Gateway {self.name}", self.gateway.get("status"))
        for name, protocol in protocols.items():
            what = f"the listener {name!r} of the Gateway {self.name}"
            if not (listener := self.listener(name)):
                has = ", ".join(f"{each['name']} ({each['protocol']})" for each in self.gateway["spec"]["listeners"])
                yield Link.CONTROLLER.failed(safe(f"the Gateway {self.name} has no listener {name!r}; it has {has}"))
            elif listener["protocol"] != protocol:
                yield Link.CONTROLLER.failed(safe(f"{what} is for {listener['protocol']}, and not for {protocol}"))
            for status in items(at(self.gateway, "status", "listeners")):
                yield from _unready(what, status) if status["name"] == name else ()

    def route_findings(self, route: DeclaredRoute) -> Iterator[Finding]:
        namespace = route["namespace"]
        for wanted in objects_of(self._declared, route):
            what = f"the {wanted['kind']} {namespace}/{wanted['name']}"
            try:
                found = self._live.api.get(API_VERSION, wanted["kind"], namespace, wanted["name"])
            except ForbiddenError as error:
                yield Link.ROUTE.not_asked(f"whether the gateway has accepted it: {error}")
                continue
            if not found:
                why = "deploy it, and if that fails, `gatehouse status` says why"
                yield Link.ROUTE.failed(f"the cluster does not have {what}; {why}")
                continue
            against = objections(found)
            yield from (Link.ROUTE.failed(safe(f"{what}: {each.text}")) for each in against)
            if not _is_within(wanted["spec"], found["spec"]):
                yield Link.ROUTE.failed(f"{what} differs from the code; deploy it, or repair its release")
            elif not against:
                yield Link.ROUTE.ok(f"the gateway has accepted {what}")
                yield from self._rivals(found)
        for argument in sorted(FEATURES.keys() & behaviour_of(route).keys()):
            if self._features and FEATURES[argument] not in self._features:
                lack = f"its GatewayClass does not list {FEATURES[argument]}"
                yield Link.ROUTE.failed(f"{argument}= may have no effect, as {lack}; remove it, there and in supports=")

    def leftovers(self, stacks: Sequence[DeclaredStack], copies: Collection[str]) -> Iterator[tuple[Object, str]]:
        """Yields each route that one of `stacks` has deployed and no longer declares, with that stack's id.

        Other apps publish through the same gateway, so this looks only in the namespaces that these stacks use.
        """
        own = {name for route in self._declared["routes"] for name in self._names_of(route)}
        name = f"gateway.{self._declared['namespace']}.{self._declared['name']}"
        ids = {release_name("routes", f"{name}.{stack.id}"): stack.id for stack in stacks}
        for namespace in sorted({namespace for stack in stacks for namespace, _ in stack.releases}):
            with suppress(ForbiddenError):  # each declared route says that it could not be read
                for body in routes_in(self._live, namespace):
                    stack = ids.get(at(body, "metadata", "annotations", _RELEASE))
                    if stack and name_of(body) not in own and not (name_of(body) in copies and self._is_copy(body)):
                        yield body, stack

    def _why_absent(self) -> str:
        with suppress(ForbiddenError):
            if not self._live.api.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", _CRD):
                return "the cluster has no Gateway API; ask whoever runs it for a gateway, or use an IngressController"
        return f"the cluster has no Gateway {self.name}; check namespace= and name="

    def _names_of(self, route: DeclaredRoute) -> Iterator[str]:
        return (f"{route['namespace']}/{each['name']}" for each in objects_of(self._declared, route))

    def _is_copy(self, body: Object) -> bool:
        declared = (each for listed in self._declared["objects"].values() for each in listed)
        return any(_is_within(each["spec"], body["spec"]) for each in declared)

    def _rivals(self, route: Object) -> Iterator[Finding]:
        """Of two routes with the same host and match, a gateway accepts both, and the standard lets the older win."""
        for other in self._every_http_route if route["kind"] == "HTTPRoute" else ():
            if _age(other) < _age(route) and _takes(other, route) and not objections(other):
                text = f"the HTTPRoute {name_of(other)} has the same host and path, and is older"
                yield Link.ROUTE.failed(f"{text}, so it may get the requests; remove one of them")

    @cached_property
    def _every_http_route(self) -> list[Object]:
        try:
            return self._live.api.every(API_VERSION, "HTTPRoute")
        except ForbiddenError:
            return []

    @cached_property
    def _features(self) -> set[str]:
        """Empty if the GatewayClass lists none, or cannot be read."""
        with suppress(ForbiddenError):
            if name := at(self.gateway, "spec", "gatewayClassName"):
                listed = at(self._live.api.get(API_VERSION, "GatewayClass", "", name), "status", "supportedFeatures")
                return {str(at(each, "name") or each) for each in items(listed)}
        return set()


def objects_of(gateway: DeclaredGateway, route: DeclaredRoute) -> list[Object]:
    return gateway["objects"][f"{route['namespace']}/{route['ingress']}"]


def routes_in(live: LiveCluster, namespace: str) -> list[Object]:
    """Empty in a cluster that has no Gateway API."""
    return [body for kind in ROUTE_KINDS for body in live.api.every(API_VERSION, kind, namespace)]


def places_of(route: Object) -> Iterator[tuple[str, list[str]]]:
    """Yields each host and path of a route's object, with the names of the Services that it leads to."""
    for rule in items(route["spec"].get("rules")):
        services = [each["name"] for each in items(rule.get("backendRefs"))]
        for match in items(rule.get("matches")) or [{}]:
            call = filter(None, (at(match, "method", "service"), at(match, "method", "method")))
            path = at(match, "path", "value") or "/" + "/".join(call)
            yield from ((host + path, services) for host in items(route["spec"].get("hostnames")) or ["*"])


def _unready(what: str, status: object) -> Iterator[Finding]:
    for each in items(at(status, "conditions")):
        if each["type"] in ("Accepted", "ResolvedRefs", "Programmed") and each["status"] != "True":
            said = ": ".join(filter(None, (each.get("reason"), each.get("message"))))
            # A listener can serve while one of its certificates or route kinds is wrong.
            judged = Link.CONTROLLER.note if each["type"] == "ResolvedRefs" else Link.CONTROLLER.failed
            yield judged(safe(f"{what} does not have the condition {each['type']} ({said}); tell its owner"))


def _age(body: Object) -> tuple[str, str]:
    return body["metadata"]["creationTimestamp"], name_of(body)


def _takes(other: Object, route: Object) -> bool:
    """True if `other` has the host and the match of `route` on one of its listeners, and does something else."""
    host, rule, wanted = route["spec"]["hostnames"][0], route["spec"]["rules"][0], route["spec"]["parentRefs"]
    shares_a_listener = any(
        (parent.get("namespace") or other["metadata"]["namespace"], parent["name"]) == (own["namespace"], own["name"])
        and parent.get("sectionName") in (None, own.get("sectionName"))
        for parent in items(other["spec"].get("parentRefs"))
        for own in wanted
    )
    leads_alike = other["metadata"]["namespace"] == route["metadata"]["namespace"] or "backendRefs" not in rule
    rivals = (each for each in items(other["spec"].get("rules")) if not (leads_alike and each == rule))
    has_match = any(rule["matches"][0] in items(each.get("matches")) for each in rivals)
    return shares_a_listener and host in items(other["spec"].get("hostnames")) and has_match


def _is_within(wanted: object, found: object) -> bool:
    """The API server adds defaults, so `found` may have more keys. Drift reports those that a person added."""
    if isinstance(wanted, dict):
        return all(_is_within(value, mapping(found).get(key)) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(wanted) == len(items(found)) and all(map(_is_within, wanted, items(found)))
    return wanted == found
