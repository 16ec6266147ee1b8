"""The router's parts that need no Traefik. test_real_routes.py runs it in a pod."""

import base64
import json
import re
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from constructs_lib.ingress.engines.traefik_config import ROUTER_MODULE, program
from constructs_lib.ingress.router import rules
from constructs_lib.ingress.router.cluster import SOLVER_LABEL, Changes, Snapshot, Watch
from constructs_lib.ingress.router.translation import Translation
from constructs_lib.routing.behaviour import Behaviour
from constructs_lib.routing.paths import Path, regex_mistake
from constructs_lib.routing.syntax import users_in
from constructs_lib.routing.traefik import as_dynamic_file
from gatehouse.cluster.credentials import write_certificate
from tests.support.project import run

SETTINGS = {"namespace": "edge", "name": "public", "class_name": "public", "default_tls": None, "trusted_proxies": []}
USER = "ada:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="
LOGIN = {"secret": {"namespace": "apps", "name": "users", "key": "auth"}, "realm": "a"}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda members: st.lists(members, max_size=2) | st.dictionaries(st.text(max_size=3), members, max_size=2),
    max_leaves=4,
)
SEGMENTS = st.lists(st.sampled_from(["a", "ab", "b"]), max_size=3).map(lambda names: "/" + "/".join(names))
PATHS = st.builds(Path, SEGMENTS, st.sampled_from(["prefix", "exact"])) | st.builds(
    lambda start, rest: Path(start + rest, "regex"), SEGMENTS, st.sampled_from(["", ".*b", "b?", "[ab]/", "|/b", "$"])
)


def ingress(host, behaviour=None, created="1"):
    path = {"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 80}}}}
    annotations = {"gatehouse/route": json.dumps({"path": "/", **behaviour})} if behaviour else {}
    spec = {"ingressClassName": "public", "rules": [{"host": host, "http": {"paths": [path]}}]}
    return {"metadata": {"annotations": annotations, "creationTimestamp": created}, "spec": spec}


def translated(*ingresses, endpoints=({"addresses": ["10.0.0.1"]},)):
    labels = {"kubernetes.io/service-name": "web"}
    secret = {"data": {"auth": base64.b64encode(USER.encode()).decode()}}
    snapshot = Snapshot(
        {("apps", str(number)): each for number, each in enumerate(ingresses)},
        {("apps", "web"): {"metadata": {}, "spec": {"ports": [{"port": 80}]}}},
        {("apps", "web-1"): {"metadata": {"labels": labels}, "ports": [{"port": 8080}], "endpoints": endpoints}},
        {("apps", "users"): secret, ("other", "users"): secret},
    )
    return Translation(snapshot, SETTINGS)


def serving(translation, host):
    """The routers of a host that reach an app."""
    routers = translation.config.sections["http"]["routers"].values()
    return [router for router in routers if f'"{host}"' in router["rule"] and "@" not in router["service"]]


def test_the_program_runs_from_the_files_that_a_pod_gets_with_no_other_package(tmp_path):
    for path, file in program().items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text("\n".join(file.lines))
    result = run(
        sys.executable, "-S", "-E", "-c", f"import {ROUTER_MODULE}.__main__ as m; print(m.__file__)", cwd=tmp_path
    )
    assert result.stdout.startswith(str(tmp_path))


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ({"a_later_guard": True}, "is of a newer Gatehouse"),
        ({"allow": []}, "its allow-list is empty"),
        ({"basic_auth": {**LOGIN, "secret": {**LOGIN["secret"], "namespace": "other"}}}, "may not read Secrets in"),
        ({"basic_auth": {**LOGIN, "secret": {**LOGIN["secret"], "key": "a"}}}, "apps/users has no key a"),
        ({"client_ca": LOGIN["secret"]}, "is not in PEM form"),
        ({"external": {"host": "192.0.2.40", "port": 80}}, "only an Ingress in the namespace edge"),
        ({"forward_auth": {"url": "http://127.0.0.1:10254/"}}, "own pod or node"),
    ],
)
def test_a_route_that_cannot_be_served_as_written_is_closed(behaviour, reason):
    translation = translated(ingress("a.test", behaviour))
    (problem,) = translation.problems
    assert reason in problem
    assert USER not in problem
    assert serving(translation, "a.test") == []
    routers = translation.config.sections["http"]["routers"].values()
    assert ["gatehouse-closed"] in [each["middlewares"] for each in routers]


@given(st.dictionaries(st.sampled_from(sorted(Behaviour.__annotations__)), JSON, min_size=1, max_size=2))
def test_no_edit_of_one_ingress_takes_another_route_down(edit):
    translation = translated(ingress("edited.test", edit), ingress("a.test", {"basic_auth": LOGIN}))
    assert len(serving(translation, "a.test")) == 1
    text = as_dynamic_file(translation.config.sections)
    assert "{{" not in text
    assert YAML(typ="safe").load(text) == translation.config.sections


@pytest.mark.parametrize(("namespace", "answered"), [("apps", True), ("other", False)])
def test_only_a_namespace_with_a_route_for_the_host_may_answer_its_challenge(namespace, answered):
    solver = ingress("a.test")
    solver["spec"]["rules"][0]["http"]["paths"][0]["path"] = "/.well-known/acme-challenge/token"
    service = {"metadata": {"labels": {SOLVER_LABEL: "true"}}, "spec": {"ports": [{"port": 80}]}}
    snapshot = Snapshot(
        {("apps", "route"): ingress("a.test")}, {(namespace, "web"): service}, solvers={(namespace, "solver"): solver}
    )
    assert ("acme-challenge" in str(Translation(snapshot, SETTINGS).config.sections)) == answered


def test_of_two_ingresses_for_one_route_the_guarded_one_counts():
    for created in ("0", "2"):
        (router,) = serving(translated(ingress("a.test", {"basic_auth": LOGIN}, created), ingress("a.test")), "a.test")
        assert "basicAuth" in router["middlewares"][0]


def test_a_stopping_pod_gets_requests_only_if_no_other_is_ready():
    def servers(*endpoints):
        (service,) = translated(ingress("a.test"), endpoints=endpoints).config.sections["http"]["services"].values()
        return [server["url"] for server in service["loadBalancer"].get("servers", ())]

    ready = {"addresses": ["2001:db8::1"], "conditions": {"ready": True}}
    stopping = {"addresses": ["10.0.0.2"], "conditions": {"ready": False, "serving": True, "terminating": True}}
    starting = {"addresses": ["10.0.0.3"], "conditions": {"ready": False, "serving": False}}
    assert servers(ready, stopping, starting) == ["http://[2001:db8::1]:8080"]
    assert (servers(stopping, starting), servers(starting)) == (["http://10.0.0.2:8080"], [])


def test_a_default_certificate_with_another_key_leaves_the_last_good_one_in_use(tmp_path):
    def translation(certificate, key, last=None):
        files = {"tls.crt": tmp_path / f"{certificate}.crt", "tls.key": tmp_path / f"{key}.key"}
        secret = {"data": {name: base64.b64encode(file.read_bytes()) for name, file in files.items()}}
        return Translation(Snapshot(secrets={("edge", "tls"): secret}), {**SETTINGS, "default_tls": "tls"}, last)

    for name in ("old", "new"):
        write_certificate(tmp_path / f"{name}.crt", tmp_path / f"{name}.key", ["a.test"])
    good = translation("old", "old")
    mixed = translation("new", "old", good.certificate)
    assert (good.fatal, mixed.config.sections) == (None, good.config.sections)
    assert "edge/tls is not a certificate with its key" in mixed.fatal
    assert translation("new", "new", mixed.certificate).certificate["certFile"] == (tmp_path / "new.crt").read_text()


def test_a_deleted_secret_lingers_and_one_that_is_made_again_stays():
    changes = Changes()
    watch = Watch("/api/v1/secrets", changes, linger=0.5)
    for kind, name in (
        ("ADDED", "again"),
        ("ADDED", "gone"),
        ("DELETED", "again"),
        ("ADDED", "again"),
        ("DELETED", "gone"),
    ):
        watch.apply({"type": kind, "object": {"metadata": {"namespace": "apps", "name": name}}})
    assert len(watch.objects) == 2
    assert [changes.get(timeout=30)[1] for _ in range(3)] == ["again", "gone", "gone"]
    assert list(watch.objects) == [("apps", "again")]


@given(st.integers(1, 10**13), st.integers(-1000, 1000), st.integers(0, 10**14))
@example(1000, -1, 0)
def test_the_rule_for_a_declared_length_takes_exactly_those_within_the_limit(limit, near, far):
    regex = re.search(r'"(\^0.*?)"', rules.body_fits(limit))[1]
    for length in (max(limit + near, 0), far, limit, limit + 1):
        assert bool(re.match(regex, str(length))) == (length <= limit)


@given(PATHS, PATHS, SEGMENTS)
def test_two_paths_that_match_one_request_overlap(one, other, request):
    assert not one.matches(request) or request.startswith(one.start)
    assert one.overlaps(other) or not (one.matches(request) and other.matches(request))
    assert one.overlaps(other) == other.overlaps(one)


@pytest.mark.parametrize("text", [r"/api(/|$)(.*)", r"/v\d+/[^/]+?\.png$", r"/(?:[0-9a-f]{8}-){2}[\w-]{1,40}"])
def test_the_usual_regular_expressions_are_taken(text):
    assert regex_mistake(text) is None


@pytest.mark.parametrize(
    "text", [r"/(a)\1", "/(?P<a>b)", "/a*+", "/a{,3}", r"/a\Z", "/[[:alpha:]]", "/(a{50}){50}", "/(", '/"']
)
def test_one_that_the_engines_would_read_differently_is_refused(text):
    assert regex_mistake(text)


def test_an_htpasswd_file_is_read_as_editors_save_it():
    assert users_in(f"\ufeff# Staff\r\n\r\n {USER} \r\n".encode()) == [USER]
    for content, message in ((USER.encode("utf-16"), "is not UTF-8"), (b"# Staff\n", "has no user")):
        with pytest.raises(ValueError, match=message):
            users_in(content)
