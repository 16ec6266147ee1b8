"""What a review says of Gateway API objects that a user or a chart wrote."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from constructs_lib.contract import GATEWAY_WAIT, ROUTES_ADDRESS, Helper
from constructs_lib.routing.foreign import NGINX
from gatehouse.review.edge.waiter import is_waiters
from gatehouse.review.judge import judge
from gatehouse.review.objects import Item
from gatehouse.review.output import as_json, markdown
from gatehouse.review.sources.plan import read_plan
from tests.review.plans import k8s, lines, lines_of, manifest, plan, report
from tests.review.test_exposure import _paths, ingress

THROUGH = "through the Gateway apps/gate"
NEW = f"CHECK a.test: newly public {THROUGH} to"
UNREAD = "which the review does not understand"


def rule(path="/", to="web", *filters, match=None, **more):
    backends = [{"name": to, "port": 80}] if isinstance(to, str) else to
    return {
        "matches": [{"path": {"value": path}, **(match or {})}],
        "backendRefs": backends,
        "filters": filters,
        **more,
    }


def route(*rules, name="x", host="a.test", on=("https",), parent="gate", kind="HTTPRoute"):
    parents = [{"name": parent, "sectionName": listener} for listener in on]
    return k8s(
        kind, name, spec={"parentRefs": parents, "hostnames": [host] if host else [], "rules": rules or [rule()]}
    )


def through(kind, /, **settings):
    field = {"URLRewrite": "urlRewrite", "CORS": "cors"}.get(kind, kind[0].lower() + kind[1:])
    return {"type": kind, field: settings}


def filtered(kind, **settings):
    return route(rule("/", "web", through(kind, **settings)))


def weighted(*weights):
    return route(rule(to=[{"name": f"v{n}", "port": 80, "weight": each} for n, each in enumerate(weights)]))


def header(value, name="X-Beta"):
    return {"headers": [{"name": name, "value": value}]}


def prefixed(prefix):
    path = {"type": "ReplacePrefixMatch", "replacePrefixMatch": prefix}
    return route(rule("/api", "web", through("URLRewrite", path=path)))


TO_HTTPS = route(rule("/", [], through("RequestRedirect", scheme="https", statusCode=301)), name="r", on=["http"])
SSO = through("ExtensionRef", kind="Middleware", name="sso")
BETA = rule("/", "web", match=header("1"))
POLICY = k8s("SecurityPolicy", spec={"targetRefs": [{"kind": "HTTPRoute", "name": "x"}]})
# The objects before, the objects after, and the review.
EDITS = {
    "new": ([], [route()], [f"{NEW} apps/web, on the listener https"]),
    "new with a redirect": (
        [],
        [route(), TO_HTTPS],
        [f"{NEW} apps/web, with TLS on the listener https"],
    ),
    "removed": ([route(), TO_HTTPS], [], [f"a.test: no longer published {THROUGH} to apps/web"]),
    "redirect removed": ([route(), TO_HTTPS], [route()], ["CHECK a.test: no longer redirects to HTTPS"]),
    "renamed": ([route()], [route(name="y")], ["a.test: HTTPRoute apps/x -> apps/y"]),
    "defaults written out": (
        [route(rule())],
        [route(rule(to=[{"name": "web", "port": 80, "kind": "Service", "group": "", "weight": 1}]))],
        ["apps/x: its HTTPRoute is written another way"],
    ),
    "weights": ([weighted(9, 1)], [weighted(1, 1)], ["a.test: split apps/v0 90% -> 50%, apps/v1 10% -> 50%"]),
    "other namespace": (
        [route()],
        [route(rule(to=[{"name": "db", "namespace": "ops", "port": 80}]))],
        ["CHECK a.test: now opens ops/db to the public; service apps/web -> ops/db"],
    ),
    "listener": (
        [route()],
        [route(on=["https", "outer"])],
        ["CHECK a.test: is now on the listeners https and outer, and was on the listener https"],
    ),
    "parent": (
        [route()],
        [route(parent="other")],
        ["CHECK a.test: moves from the Gateway apps/gate to the Gateway apps/other, on the listener https"],
    ),
    "rewrite": (
        [prefixed("/v1")],
        [prefixed("/")],
        [
            "CHECK a.test/api: the public can now ask the app for /*; strips /api from the path; "
            "no longer rewrites the path to /v1/$1"
        ],
    ),
    "timeouts": (
        [route(rule(timeouts={"request": "1m"}))],
        [route(rule(timeouts={"request": "1m30s", "backendRequest": "500ms"}))],
        ["a.test: timeout 60 s -> 90 s; gives the app 0.5 s to answer on each try"],
    ),
    "mirror": (
        [route()],
        [filtered("RequestMirror", backendRef={"name": "spy", "port": 80})],
        ["CHECK a.test: copies requests to apps/spy:80"],
    ),
    "unknown field": ([route()], [route(rule(retry={"attempts": 3}))], [f"CHECK a.test: has retry, {UNREAD}"]),
    "unknown filter": (
        [filtered("Teleport", to="a")],
        [filtered("Teleport", to="b")],
        [f"CHECK a.test: changes the filter Teleport, {UNREAD}"],
    ),
    "filter of a backend": (
        [route()],
        [route(rule(to=[{"name": "web", "port": 80, "filters": [SSO]}]))],
        [f"CHECK a.test: has backendRefs.filters, {UNREAD}"],
    ),
    "match dropped": ([route(BETA)], [route()], ["CHECK a.test: no longer asks for the header X-Beta"]),
    "match changed": (
        [route(BETA)],
        [route(rule(match=header("2")))],
        ["CHECK a.test: asks for another value of the header X-Beta"],
    ),
    "match beside a route for all": (
        [route(BETA, rule())],
        [route(rule())],
        [f"a.test: no longer published {THROUGH} to apps/web for requests with the header X-Beta"],
    ),
    "a match leaves the rest to a shorter path": (
        [route(rule(), rule("/admin", "web", SSO), rule("/admin", "web", SSO, match=header("1")))],
        [route(rule(), rule("/admin", "web", SSO, match=header("1")))],
        [
            f"CHECK a.test/admin: no longer published {THROUGH} to apps/web; its requests now go to "
            "apps/web by the route a.test, without its middlewares"
        ],
    ),
    "a wildcard takes any number of labels": (
        [route(name="all", host="*.test"), route(rule("/", "web", SSO), host="a.b.test")],
        [route(name="all", host="*.test")],
        [
            "CHECK a.b.test: is no longer guarded by the middleware apps-sso@kubernetescrd; "
            f"no longer published {THROUGH} to apps/web"
        ],
    ),
    "the first rule wins": (
        [route(rule("/", "web", SSO), rule())],
        [route(rule(), rule("/", "web", SSO))],
        ["CHECK a.test: no longer uses the middleware apps-sso@kubernetescrd"],
    ),
    "rival": (
        [route()],
        [route(), route(name="y")],
        [
            f"CHECK a.test: published {THROUGH} to apps/web, on the listener https; "
            "the HTTPRoute apps/x is for the same requests, and the older one gets them"
        ],
    ),
    "a rename escapes a policy": (
        [route(), POLICY],
        [route(name="y"), POLICY],
        ["CHECK a.test: is no longer guarded by the SecurityPolicy apps/x; HTTPRoute apps/x -> apps/y"],
    ),
    "the host of its listener": (
        [gate := k8s("Gateway", "gate", spec={"listeners": [{"name": "https", "hostname": "a.test"}]})],
        [gate, route(host=None)],
        [f"{NEW} apps/web, on the listener https"],
    ),
    "grpc": (
        [],
        [route({**rule(), "matches": [{"method": {"service": "a.B", "method": "Get"}}]}, kind="GRPCRoute")],
        [
            f"CHECK a.test/a.B/Get (exact): newly public {THROUGH} to apps/web, on the listener https; "
            "speaks gRPC to the app"
        ],
    ),
    "from an Ingress with a login": (
        [ingress({f"{NGINX}auth-url": "http://sso/"})],
        [route()],
        [
            "CHECK a.test: no longer needs a login; moves from the ingress nginx to the Gateway apps/gate, on the "
            f"listener https; annotation {NGINX}auth-url http://sso/ -> none"
        ],
    ),
}


def entries(before, after):
    old, new = ({(each["kind"], each["metadata"]["name"]): each for each in side} for side in (before, after))
    return [manifest(old.get(key), new.get(key)) for key in old | new]


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_one_line(name):
    before, after, expected = EDITS[name]
    assert lines(*entries(before, after)) == expected


def test_a_role_cannot_hide_behind_the_label_of_the_hook():
    def role(*resources):
        rules = [{"apiGroups": ["gateway.networking.k8s.io"], "verbs": ["list"], "resources": [*resources]}]
        return Item(
            "Role",
            "apps",
            f"{GATEWAY_WAIT}1",
            {"metadata": {"labels": Helper.WAIT.labels}, "rules": rules},
            ROUTES_ADDRESS,
        )

    assert is_waiters(role("httproutes", "backendtlspolicies"))
    assert not is_waiters(role("httproutes", "*"))


def test_a_route_that_changes_stacks_is_not_called_new():
    sides = {"one": manifest(route(), None), "two": manifest(None, route())}
    found = judge([read_plan(name, plan(entry), "plan") for name, entry in sides.items()], "plan")
    assert [line for line in lines_of(found) if "a.test" in line] == [
        "CHECK a.test: the route moves to another stack, and is not served from this deploy until that one",
        "a.test: the route moves here from another stack",
    ]


@pytest.mark.parametrize("on", [["https"], []])
def test_no_value_that_may_be_a_secret_is_printed(on):
    def with_secrets(value):
        pair = [{"name": "Authorization", "value": value}]
        filters = (through("RequestHeaderModifier", set=pair, add=pair), through("Teleport", key=value))
        return route(rule("/", "web", *filters, match=header(value), odd=value), on=on)

    for before in (None, with_secrets("hunter1")):
        found = report(manifest(before, with_secrets("hunter2")))
        printed = as_json.render(found) + markdown.render(found, "Review")
        assert "Authorization" in printed
        assert not re.search(r"hunter\d", printed)


_FILTERS = (
    SSO,
    through("RequestHeaderModifier", set=[{"name": "a", "value": "b"}], add=[{"name": "c"}], remove=["d"]),
    through("RequestRedirect", scheme="https", port=1, statusCode=308, path={"replacePrefixMatch": "/"}),
    through("URLRewrite", hostname="b.test", path={"replaceFullPath": "/"}),
    through("RequestMirror", backendRef={"name": "a"}, percent=1),
    through("CORS", allowOrigins=["*"], allowCredentials=True, maxAge=1),
)
_TLS = {"targetRefs": [{"name": "v0"}], "validation": {"caCertificateRefs": [{"name": "ca"}], "hostname": "a"}}
_OBJECTS = json.dumps(
    [
        route(rule("/a", "web", *_FILTERS, match=header("1"), timeouts={"request": "1s"})),
        {**weighted(1, 2), "metadata": {"name": "y", "namespace": "apps"}},
        TO_HTTPS,
        POLICY,
        gate,
        k8s("BackendTLSPolicy", spec=_TLS),
    ]
)
_PLACES = [path for path in _paths(json.loads(_OBJECTS)) if path[1:2] == ("spec",)]


@settings(max_examples=200, deadline=None)
@given(st.sampled_from(_PLACES), st.sampled_from([None, True, -5, "(", "(known at apply)", [], [[]], {}, {"a": []}]))
def test_any_value_in_any_field_is_reviewed(place, value):
    holder = objects = json.loads(_OBJECTS)
    for key in place[:-1]:
        holder = holder[key]
    was, holder[place[-1]] = holder[place[-1]], value
    found = report(*map(manifest, json.loads(_OBJECTS), objects))
    assert markdown.render(found, "Review")
    assert found.stacks[0].findings or was == value
