"""What the hook and `verify` read from a route's status, in the states that the real Traefik does not stay in."""

from types import SimpleNamespace

import pytest

from constructs_lib.ingress.gateway.waiter.acceptance import objections
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.gateway_objects import GatewayObjects

PARENT = {"namespace": "infra", "name": "shared", "sectionName": "web"}
MATCH = {"path": {"type": "PathPrefix", "value": "/"}}
DECLARED = {"namespace": "apps", "ingress": "a", "path": "/", "behaviour": {"path": "/", "timeout": 5}}


def condition(kind="Accepted", status="True", reason="Accepted", generation=2):
    return {"type": kind, "status": status, "reason": reason, "message": "", "observedGeneration": generation}


def route(*conditions, parent=PARENT, namespace="apps", name="a", year=2025):
    metadata = {"namespace": namespace, "name": name, "generation": 2, "creationTimestamp": f"{year}-01-01T00:00:00Z"}
    spec = {
        "parentRefs": [PARENT],
        "hostnames": ["a.test"],
        "rules": [{"matches": [MATCH], "backendRefs": [{"name": "web"}]}],
    }
    status = {"parents": [{"parentRef": parent, "conditions": list(conditions)}]}
    return {"kind": "HTTPRoute", "metadata": metadata, "spec": spec, "status": status}


@pytest.mark.parametrize(
    ("body", "text", "refused"),
    [
        ({**route(), "status": None}, "'web' of the Gateway infra/shared has not reported on it", False),
        (route(condition(), parent={**PARENT, "sectionName": "other"}), "has not reported on it", False),
        (route(condition(generation=1)), "has seen generation 1, and not yet 2", False),
        (route(condition(status="False", reason="NoMatchingParent", generation=1)), "has seen generation 1", False),
        (route(condition(status="Unknown", reason="Pending")), "has not accepted it (Pending)", False),
        (route(condition(status="False", reason="NoMatchingParent")), "has a listener of that name", True),
        (route(condition(), condition("ResolvedRefs", "False", "BackendNotFound")), "(BackendNotFound); check", True),
        (route(condition(), condition("PartiallyInvalid", reason="UnsupportedValue")), "dropped a part", True),
    ],
)
def test_an_objection_says_why_and_whether_the_gateway_has_decided(body, text, refused):
    (found,) = objections(body)
    assert text in found.text
    assert found.refused is refused


def objects_in(*others, **by_kind):
    def get(_, kind, *names):
        if isinstance(found := {"HTTPRoute": route(condition()), **by_kind}.get(kind, {}), Exception):
            raise found
        return found

    live = SimpleNamespace(api=SimpleNamespace(get=get, every=lambda *_: others))
    wanted = {"kind": "HTTPRoute", "name": "a", "spec": route()["spec"]}
    return GatewayObjects({"namespace": "infra", "name": "shared", "objects": {"apps/a": [wanted]}}, live)


def failures(findings):
    return " | ".join(each.text for each in findings if each.failed)


def test_an_older_route_of_another_team_is_named_but_a_copy_of_our_own_is_not():
    theirs, copy = route(condition(), namespace="other", year=2020), route(condition(), name="copy", year=2020)
    assert "the HTTPRoute other/a has the same host and path" in failures(objects_in(theirs).route_findings(DECLARED))
    assert failures(objects_in(copy, route(condition(), namespace="other", year=2030)).route_findings(DECLARED)) == ""


def test_what_is_wrong_with_the_gateway_itself_is_said():
    gateway = {
        "spec": {"gatewayClassName": "theirs", "listeners": [{"name": "web", "protocol": "HTTP"}]},
        "status": {"conditions": [condition("Programmed", "False", "AddressNotAssigned")]},
    }
    objects = objects_in(Gateway=gateway, GatewayClass={"status": {"supportedFeatures": [{"name": "HTTPRoute"}]}})
    said = failures([*objects.gateway_findings({"web": "HTTPS", "gone": "HTTP"}), *objects.route_findings(DECLARED)])
    for text in ("(AddressNotAssigned)", "is for HTTP, and not for HTTPS", "no listener 'gone'; it has web (HTTP)"):
        assert text in said
    assert "its GatewayClass does not list HTTPRouteRequestTimeout" in said
    assert "has no Gateway API" in failures(objects_in().gateway_findings({}))
    assert "no Gateway infra/shared" in failures(objects_in(CustomResourceDefinition={"a": 1}).gateway_findings({}))
    assert [each.verdict for each in objects_in(Gateway=ForbiddenError("no")).gateway_findings({})] == ["not-asked"]
