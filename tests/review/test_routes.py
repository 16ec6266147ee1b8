"""What a review says of routes with guards and other behaviour, and of a controller's settings, on both engines."""

import json
import re
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from constructs_lib import Cors, ExternalService, ForwardAuth, RateLimit, ServiceRef, Split, Workload
from constructs_lib.contract import ROUTE_LABELS
from constructs_lib.ingress.engines import traefik_config
from constructs_lib.kube.escaping import Lines
from constructs_lib.routing.behaviour import ANNOTATION, Behaviour
from constructs_lib.routing.foreign import NGINX
from constructs_lib.routing.traefik import MIDDLEWARES
from gatehouse.review.edge.addresses import Addresses
from gatehouse.review.judge import judge
from gatehouse.review.model import Level
from gatehouse.review.output import markdown, text
from gatehouse.review.readers.outages import ENDS_CONNECTIONS
from gatehouse.review.sources.code import compared
from tests.review.plans import k8s, lines, lines_of, manifest, report, two_synths
from tests.review.routes import (
    EDITS,
    ENGINES,
    LOGIN,
    OFFICE,
    PASSWORD,
    WEB,
    controller,
    publish,
    reviewed_in_two_stacks,
)

RESTARTS = f"restarts 3 pods, starting new ones first; {ENDS_CONNECTIONS}"
CHART = f"its chart decides which pods restart; {ENDS_CONNECTIONS}"


def reviewed(folder, build, old, new):
    return judge([two_synths(folder, lambda stack: build(stack, old), lambda stack: build(stack, new))], "plan")


@pytest.fixture(scope="module", params=ENGINES)
def edited(request, tmp_path_factory):
    def build(stack, side):
        public = controller(stack, request.param)
        for host, edit in EDITS.items():
            publish(public, f"{host}.test", edit[side])

    return request.param, lines_of(reviewed(tmp_path_factory.mktemp("routes"), build, 0, 1))


def _about(host, found):
    return [line.replace(f"{host}.test", "@") for line in found if re.match(rf"(CHECK )?{re.escape(host)}\.test", line)]


@pytest.mark.parametrize("host", EDITS)
def test_an_edit_to_a_route_is_said_in_the_same_words_on_both_engines(edited, host):
    assert _about(host, edited[1]) == EDITS[host][2]


def test_those_edits_show_no_helper_object_and_restart_no_traefik(edited):
    engine, found = edited
    nginx = "edge/public: turns TLS passthrough on; reloads its settings for backend certificates, redirects, "
    others = [line for line in found if not re.match(r"(CHECK )?\S+\.test", line)]
    expected = [
        "CHECK a request to regex.test can reach the wrong route for a moment, as it gets its first regular expression",
        "CHECK requests to split-weights.test can fail for a moment, until the Ingress of its canary is gone",
        f"{nginx}TLS passthrough; {CHART}",
    ]
    assert sorted(others) == ([] if engine == "traefik" else expected)


def _ingress(behaviour=None, annotations=None, labels=ROUTE_LABELS):
    stored = {} if behaviour is None else {ANNOTATION: json.dumps({"path": "/", **behaviour})}
    path = {"path": "/", "backend": {"service": {"name": "web", "port": {"number": 80}}}}
    spec = {"ingressClassName": "public", "rules": [{"host": "a.test", "http": {"paths": [path]}}]}
    return k8s("Ingress", metadata={"labels": labels, "annotations": {**stored, **(annotations or {})}}, spec=spec)


def test_the_edits_cover_every_key_of_a_behaviour(project):
    def build(stack):
        public = controller(stack, "traefik")
        for host, edit in EDITS.items():
            for side in (0, 1):
                publish(public, f"{host}-{side}.test".replace("*.", ""), edit[side])

    project.synth_stack(build)
    routes = json.loads((project.stack_folder() / "gatehouse.json").read_text())["ingress"][0]["routes"]
    tested_below = {"ignore_case", "middlewares"}
    assert {key for route in routes for key in route.get("behaviour", ())} | tested_below == {
        *Behaviour.__annotations__
    }


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            _ingress({"middlewares": ["sso@file"], **OFFICE}),
            _ingress(OFFICE),
            "CHECK a.test: no longer uses the middleware sso@file",
        ),
        (
            _ingress(None, {MIDDLEWARES: "to-https@file,sso@file"}, {}),
            _ingress(None, {MIDDLEWARES: "to-https@file"}, {}),
            "CHECK a.test: no longer uses the middleware sso@file",
        ),
        (
            _ingress(OFFICE, {f"{NGINX}ssl-redirect": "false", f"{NGINX}whitelist-source-range": "10.1.0.0/16"}),
            _ingress(OFFICE, {f"{NGINX}ssl-redirect": "false"}),
            f"CHECK a.test: annotation {NGINX}whitelist-source-range 10.1.0.0/16 -> none",
        ),
        (
            _ingress(OFFICE),
            _ingress(OFFICE, {f"{NGINX}satisfy": "any"}),
            f"CHECK a.test: has the annotation {NGINX}satisfy",
        ),
        (_ingress(OFFICE), _ingress(OFFICE, labels={}), "CHECK a.test: now allows every address"),
        (_ingress(OFFICE), _ingress({"allow": ["office"]}), "CHECK a.test: now allows every address"),
        (_ingress(OFFICE), _ingress(None, {ANNOTATION: "{"}), "CHECK a.test: now allows every address"),
        (_ingress({}), _ingress({"later": 1}), f"CHECK a.test: has the annotation {ANNOTATION}.later set to 1"),
        (_ingress({}), _ingress({"guarded_paths": [{"path": "/x"}]}), "a.test: leaves /x to the route that guards it"),
        (
            None,
            _ingress({"match": "regex", "ignore_case": True}),
            "CHECK a.test/ (a regular expression) (in any case): ",
        ),
    ],
)
def test_what_a_behaviour_does_not_account_for_is_still_shown(old, new, said):
    assert lines(manifest(old, new))[0].startswith(said)


_JSON = st.recursive(
    st.sampled_from([None, True, 0, 5, "", "x", "(", "regex"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["url", "path", "host", "port"]), inner)
    ),
)


@given(st.sampled_from(sorted(Behaviour.__annotations__)), _JSON)
def test_any_value_in_a_stored_behaviour_is_reviewed(key, value):
    assert lines(manifest(_ingress({}), _ingress({key: value})))


_LISTS = st.lists(
    st.builds(
        lambda last, bits: ip_network(f"10.0.0.{last}/{bits}", strict=False), st.integers(0, 15), st.integers(28, 32)
    ),
    min_size=1,
)


@given(_LISTS, _LISTS)
def test_an_allow_list_is_to_check_exactly_when_it_gains_an_address(old, new):
    had, has = ({address for network in side for address in network} for side in (old, new))
    assert (Addresses.parse(old) == Addresses.parse(new)) == (had == has)
    found = report(manifest(*(_ingress({"allow": list(map(str, side))}) for side in (old, new)))).stacks[0].findings
    assert any(finding.level is Level.CHECK for finding in found) == bool(has - had)


def test_a_route_with_everything_hides_its_secrets_and_keeps_its_text_out_of_markup(tmp_path):
    def build(stack, side):
        everything = {
            "auth": ForwardAuth(f"https://id.test/check?token=t0k3n-{side}"),
            "request_headers": {"X-Api-Key": f"k3y-{side}", "Cookie": f"c00kie-{side}"},
            "response_headers": {"X-Note": f"<img src=x> @team [a](b) {side}"},
        }
        publish(controller(stack, "traefik"), "a.test", everything)

    found = reviewed(tmp_path, build, 0, 1)
    page = markdown.render(found, "Review")
    assert not re.search("t0k3n|k3y|c00kie", page + text.render(found, full=True))
    assert {"X-Api-Key", "Cookie", "<img", "@team"} <= set(re.findall(r"[-<@\w]+", page))
    assert not re.search(r"<img|@team|\[a\]", re.sub(r"(?s)```.*?```|`[^`]*`", "", page))
    assert found.stacks[0].findings[0].level is Level.CHECK


def test_no_lost_guard_is_cut_or_folded_in_a_long_line(tmp_path):
    many = {
        **LOGIN,
        "allow": [f"10.{number}.0.0/24" for number in range(12)],
        "rate_limit": RateLimit(per_second=1),
        "request_headers": {f"X-Role-{number}": None for number in range(4)},
    }
    later = {"timeout": 5, "sticky": True, "cors": Cors(["https://a.test"])}
    found = reviewed(tmp_path, lambda stack, route: publish(controller(stack, "traefik"), "a.test", route), many, later)
    heads = "\n".join(line for line in text.render(found).splitlines() if "CHECK" in line)
    assert "[...]" not in heads
    assert all(said in heads for said in ("every address", PASSWORD, "no longer limits", "X-Role-3", "https://a.test"))


def _moved(tmp_path, build):
    return {
        stack.name: [
            (each.level, each.sentence)
            for each in stack.findings
            if ".test" in each.sentence
            or "route-" in each.sentence
            or "headers-" in each.sentence
            or "canary:" in each.sentence
        ]
        for stack in reviewed_in_two_stacks(tmp_path, build).stacks
    }


@pytest.mark.parametrize("engine", ENGINES)
def test_a_route_that_moves_to_another_stack_is_recognised_and_a_guard_that_it_loses_is_said(tmp_path, engine):
    def build(side, one, two):
        public = controller((one, two)[side], engine)
        web = Workload((one, two)[side], "web", namespace="apps", image="a:1", port=80)
        split = Split([(web.service, 9), (ServiceRef("next", "apps", [80]), 1)])
        public.publish(split, host="a.test", response_headers={"Server": None}, **({} if side else LOGIN))
        public.publish(ExternalService("192.0.2.9", 80), host="b.test", path=re.compile("/x.*"), **OFFICE)

    found, regex = _moved(tmp_path, build), "b.test/x.* (a regular expression)"
    assert sorted(found["one"]) == [
        (Level.ROUTINE, f"{each}: the route moves to the stack two") for each in ("a.test", regex)
    ]
    assert sorted(found["two"]) == [
        (Level.CHECK, f"a.test: no longer needs {PASSWORD}"),
        *((Level.ROUTINE, f"{each}: the route moves here from the stack one") for each in ("a.test", regex)),
    ]


def test_finishing_a_canary_of_another_stack_says_that_it_leaves_a_gap(tmp_path):
    def build(side, one, two):
        web, new = (Workload(stack, stack.node.id, namespace="apps", image="a:1", port=80) for stack in (one, two))
        target = new.service if side else Split([(web.service, 1), (new.service, 1)])
        controller(one, "traefik").publish(target, host="a.test")

    assert _moved(tmp_path, build)["one"] == [
        (Level.CHECK, "a.test: the route moves to the stack two, and is not served from this deploy until that one")
    ]


def test_a_guard_is_missed_when_a_route_goes_to_another_stacks_app_or_to_another_controller(tmp_path):
    def build(side, one, two):
        public, other = controller(one, "traefik"), controller(one, "traefik", "other")
        apps = [Workload(stack, "web", namespace=stack.node.id, image="a:1", port=80) for stack in (one, two)]
        public.publish(apps[side].service, host="a.test", **({} if side else LOGIN))
        other.publish(WEB, host="b.test")
        (public, other)[side].publish(WEB, host="b.test", path="/admin", **({} if side else OFFICE))

    found = _moved(tmp_path, build)
    checks = [
        sentence.rpartition("; ")[2] for stack in found.values() for level, sentence in stack if level is Level.CHECK
    ]
    assert checks == [
        "lacks the allow-list that b.test/admin had on the ingress public",
        "lacks the login that a.test had",
    ]


PROXIES = {"trusted_proxies": ["10.1.0.0/16"]}
BY_HEADER, BY_PROTOCOL = (
    f"takes the client's address by {way} from" for way in ("X-Forwarded-For", "the PROXY protocol")
)
# By controller: its arguments before and after, the review, and whether the pods of ingress-nginx restart.
SETTINGS = {
    "tls-on": ({}, {"default_tls": "wild"}, "@: has the default certificate wild", True),
    "tls-off": ({"default_tls": "wild"}, {}, "CHECK @: loses its default certificate wild", True),
    "proxies": ({}, PROXIES, f"CHECK @: {BY_HEADER} 10.1.0.0/16", False),
    "more": (
        PROXIES,
        {"trusted_proxies": ["10.1.0.0/16", "192.0.2.1"]},
        f"CHECK @: now also {BY_HEADER} 192.0.2.1",
        False,
    ),
    "protocol": (
        PROXIES,
        {**PROXIES, "proxy_protocol": True},
        f"CHECK @: no longer {BY_HEADER} 10.1.0.0/16; {BY_PROTOCOL} 10.1.0.0/16",
        False,
    ),
    "log": ({"access_log": False}, {"access_log": True}, "@: logs each request", False),
    "metrics": ({}, {"metrics": False}, "@: no longer serves metrics", True),
}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_controllers_settings_are_said_with_the_restart_that_they_cause(tmp_path, engine):
    def build(stack, side):
        for number, (name, settings) in enumerate(SETTINGS.items()):
            controller(stack, engine, name, **settings[side]).expose(WEB, port=31000 + number)
        controller(stack, engine, "keeps", keep_client_address=bool(side))

    expected = ["CHECK edge/keeps: keeps each client's address, so only a node that runs one of its pods answers"]
    for name, (_, _, said, restarts) in SETTINGS.items():
        restart = f"; {RESTARTS}" if engine == "traefik" else f"; {CHART}" * restarts
        expected.append(said.replace("@", f"edge/{name}") + restart)
    assert sorted(lines_of(reviewed(tmp_path, build, 0, 1))) == sorted(expected)


def test_a_new_controller_lists_neither_the_routers_source_nor_our_middlewares(project):
    project.synth_stack(lambda stack: controller(stack, "traefik", default_tls="wild", **PROXIES))
    found = lines_of(judge([compared("edge", None, project.stack_folder())], "plan"))
    assert any(f"{BY_HEADER} 10.1.0.0/16; has the default certificate wild" in line for line in found)
    assert not re.search(r"program|\.py|gatehouse-closed|yaml", str(found))


def test_a_changed_router_program_is_one_line(tmp_path, monkeypatch):
    program = traefik_config.program()

    def build(stack, more):
        changed = {path: Lines(file.name, (*file.lines, *more)) for path, file in program.items()}
        monkeypatch.setattr(traefik_config, "program", lambda: changed)
        controller(stack, "traefik")

    assert lines_of(reviewed(tmp_path, build, [], ["pass"])) == [
        f"edge/public: its router gets another version of Gatehouse's program; {RESTARTS}"
    ]


def test_raw_settings_beside_ours_are_still_listed(tmp_path):
    def build(stack, side):
        values = {
            "static": {"entryPoints": {"websecure": {"forwardedHeaders": {"insecure": True}}}},
            "dynamic": {"http": {"middlewares": {"zip": {"compress": {"minResponseBodyBytes": 9}}}}},
        }
        controller(stack, "traefik", **({"values": values, **PROXIES} if side else {}))
        snippet = {"values": {"controller": {"config": {"server-snippet": "allow all;"}}}, **PROXIES}
        controller(stack, "ingress-nginx", "old", **(snippet if side else {}))

    found = "\n".join(lines_of(reviewed(tmp_path, build, 0, 1)))
    assert "CHECK edge/public: ConfigMap traefik.yaml.entryPoints.websecure.forwardedHeaders.insecure none ->" in found
    assert "zip.compress.minResponseBodyBytes none -> 9" in found
    assert "server-snippet + allow all;" in found
    assert "middleware-check" not in found
