"""What a review says of the routes that `Gateway` publishes."""

import re

import pytest

from constructs_lib import Cors, Gateway, Passthrough, ServiceRef, Workload
from gatehouse.review.between_stacks import WAIT_BEGINS, WAIT_ENDS
from gatehouse.review.output import as_json, markdown
from tests.review.plans import lines_of
from tests.review.routes import CA, EDITS, LOGIN, OFFICE, PASSWORD, controller, publish, reviewed_in_two_stacks, split

THROUGH = "the Gateway infra/shared"
NEW = f"CHECK @: newly public through {THROUGH} to"
RICH = {"path": "/v1", "strip_prefix": True, "timeout": 30, "cors": Cors(["https://a.test"]), **split("rich", 3, 1)}
# By host: the routes before, the routes after, and the review, with @ for the host.
OWN = {
    "new": ([], {}, [f"{NEW} apps/web, with TLS on the listener https"]),
    "plain": (
        [],
        {"redirect": False},
        [f"{NEW} apps/web, on the listeners http and https; does not redirect to HTTPS"],
    ),
    "gone": ({}, [], [f"@: no longer published through {THROUGH} to apps/web"]),
    "no-redirect": ({}, {"redirect": False}, ["CHECK @: no longer redirects to HTTPS"]),
    "redirects": ({"redirect": False}, {}, ["@: redirects to HTTPS"]),
    "www": (
        [],
        {"to": "https://example.test/new", "path": "/old"},
        [
            f"CHECK @/old: newly public through {THROUGH} to a permanent redirect to https://example.test/new that "
            "keeps the path, on the listeners http and https"
        ],
    ),
    "passed": (
        [],
        {"tls": Passthrough()},
        [f"{NEW} apps/web, with TLS passed through to the app on the listener tls"],
    ),
    "rpc": ({}, {"protocol": "grpc"}, ["@: speaks gRPC to the app"]),
    "checked": (
        {"service": ServiceRef("safe", "apps", [443]), "protocol": "https", "backend_ca": CA},
        [],
        [f"@: no longer published through {THROUGH} to apps/safe"],
    ),
    "token": (
        {"request_headers": {"X-Signature": "hunter1"}},
        {"request_headers": {"X-Signature": "hunter2"}},
        ["@: the request header X-Signature changes"],
    ),
}
SHARED = [host for host in EDITS if host.startswith(("cors", "split-w"))]
# By host: a route of the controller, that of the Gateway which takes its place, and the review.
MOVES = f"CHECK @: moves from the ingress public to {THROUGH}, on the listeners http and https"
TO_THE_GATEWAY = {
    "same": (RICH, RICH, [MOVES.replace("@", "@/v1")]),
    "opened": (
        LOGIN | OFFICE,
        {},
        [f"{MOVES}; now allows every address, and not only 10.1.0.0/16", f"CHECK @: no longer needs {PASSWORD}"],
    ),
    "moved-redirect": (*[{"to": "https://example.test/new", "path": "/old"}] * 2, [MOVES.replace("@", "@/old")]),
}


def gateway(stack, **settings):
    listeners = {"http_listener": "http", "https_listener": "https", "tls_listener": "tls"}
    return Gateway(
        stack,
        "shared",
        namespace="infra",
        redirect_namespace="apps",
        supports=["cors", "timeout"],
        **listeners,
        **settings,
    )


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    def build(side, one, two):
        shared, public = gateway(one), controller(one, "traefik")
        for host, edit in (OWN | {host: EDITS[host] for host in SHARED}).items():
            publish(shared, f"{host}.test", edit[side])
        for host, edit in TO_THE_GATEWAY.items():
            publish(
                (public, shared)[side],
                f"{host}.test",
                edit[side] | ({"redirect": False} if side and "to" not in edit[1] else {}),
            )
        app = Workload((one, two)[side], "app", namespace="moving", image="a:1", port=80)
        shared.publish(app.service, host="moving.test", protocol="https", backend_ca=CA)
        if side:
            shared.publish(ServiceRef("shop", "shop", [80]), host="first.test")

    return reviewed_in_two_stacks(tmp_path_factory.mktemp("gateway"), build)


def about(host, found):
    name = re.escape(f"{host}.test")
    return [line.replace(f"{host}.test", "@") for line in lines_of(found) if re.match(rf"(CHECK )?{name}", line)]


def test_a_move_between_stacks_is_only_a_move_and_no_helper_object_is_shown(edited):
    assert about("moving", edited) == [
        "@: the route moves to the stack two",
        "@: the route moves here from the stack one",
    ]
    others = (each.sentence for stack in edited.stacks for each in stack.findings if ".test" not in each.subject)
    assert [sentence for sentence in others if not sentence.startswith("moving/app moves")] == []


def test_the_hook_that_waits_is_one_line_and_only_if_it_changes(tmp_path):
    def build(side, one, two):
        publish(gateway(one, wait=bool(side)), "a.test", {})
        publish(Gateway(two, "other", namespace="infra", http_listener="http"), "b.test", {})

    changed, same = reviewed_in_two_stacks(tmp_path, build).stacks
    assert [each.text for each in changed.findings] == [WAIT_BEGINS, "release timeout none -> 300"]
    assert same.findings == []


def test_a_service_that_changes_its_port_under_a_gateway_is_to_check(tmp_path):
    def build(side, one, _):
        web = Workload(one, "web", namespace="apps", image="a:1", port=(8080, 9090)[side])
        gateway(one).publish(web.service, host="a.test")

    (line,) = (each for each in lines_of(reviewed_in_two_stacks(tmp_path, build)) if "a.test" in each)
    assert line.startswith("CHECK a.test: requests fail from when its Service changes until the Gateway has the new")


def test_a_deploy_that_no_longer_waits_is_to_check(tmp_path):
    def build(side, one, _):
        publish(gateway(one, wait=not side), "a.test", {})

    assert f"CHECK {WAIT_ENDS}" in lines_of(reviewed_in_two_stacks(tmp_path, build))


@pytest.mark.parametrize("host", [*OWN, *SHARED, *TO_THE_GATEWAY])
def test_an_edit_is_said_in_the_words_of_a_controllers_route(edited, host):
    assert about(host, edited) == (EDITS | OWN | TO_THE_GATEWAY)[host][2]


def test_the_json_and_the_picture_have_the_routes_and_no_secret(edited):
    (new,) = (each for each in edited.exposure.after.endpoints if each.host == "new.test")
    assert (new.through, new.backend_ports, new.public) == ("Gateway infra/shared", ("apps/web:80",), True)
    page = markdown.render(edited, "Review")
    assert "Gateway infra#47;shared" in page
    assert "hunter" not in page + as_json.render(edited)
