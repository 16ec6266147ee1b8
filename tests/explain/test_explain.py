"""What `explain` says without a cluster. tests/verify/test_routes.py follows requests through a real one."""

import json

import pytest
import typer

from gatehouse.explain.url import Url
from tests.support.project import Project

APP = """
from cdktf import App
from constructs_lib import Cluster, ClusterStack, IngressController, ServiceRef

app = App()
stack = ClusterStack(app, "edge", cluster=Cluster(kubeconfig={kubeconfig!r}, context="gone"))
public = IngressController(stack, "public", namespace="edge")
public.publish(ServiceRef("web", "apps", [80]), host="shop.example.test", path="/api")
app.synth()
"""
HERE = "--server=edge/public=127.0.0.9"  # nothing listens there


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = Project(tmp_path_factory.mktemp("explain"))
    assert app.offline
    app.synth_app(APP.format(kubeconfig=str(app.folder / "kubeconfig")))
    return app


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("Shop.Example.test.", Url(None, "shop.example.test", "/", "/")),
        ("https://bücher.test:8443/a b?c=d#e", Url("https", "xn--bcher-kva.test", "/a b", "/a%20b?c=d")),
        ("a.test/public/../admin?next=http://b", Url(None, "a.test", "/admin", "/admin?next=http://b")),
    ],
)
def test_a_url_is_read_as_a_browser_would_send_it(text, url):
    assert Url.parse(text) == url


@pytest.mark.parametrize(
    "text", ["", "ftp://a.test", "http://[", "a.test:x", "192.0.2.1", "*.a.test", "a:s3cret@a.test"]
)
def test_what_cannot_be_followed_is_wrong_usage_and_is_not_quoted(text):
    with pytest.raises(typer.BadParameter, match="write one like") as refusal:
        Url.parse(text)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("shop.example.test/apis", "no route of shop.example.test matches that path; it has /api"),
        ("shpo.example.test", "no controller has a route for shpo.example.test; did you mean shop.example.test?"),
    ],
)
def test_a_url_with_no_route_fails_there(app, url, reason):
    assert f"The first link that fails is the route: {reason}" in app.gatehouse("explain", url, HERE, expect=3).stdout


def test_a_controller_that_does_not_answer_is_named_with_its_line(app):
    output = app.gatehouse("explain", "shop.example.test/api", HERE, expect=3).stdout
    assert "The first link that fails is the controller: over http, no answer from 127.0.0.9:80" in output
    assert output.splitlines()[-1].startswith("It comes from edge/public at ")


def test_a_cluster_that_cannot_be_read_is_an_error(app):
    assert app.gatehouse("explain", "shop.example.test/api", expect=1).stderr.startswith("error: edge: cannot read")


def test_an_app_from_before_routes_had_a_behaviour_is_still_followed(app):
    file = app.folder / "synthesized/stacks/edge/gatehouse.json"
    declared = json.loads(text := file.read_text())
    (controller,) = declared["ingress"]
    del controller["routes"][0]["call"]
    declared["ingress"] = [{key: controller[key] for key in ("namespace", "name", "class", "routes", "ports")}]
    file.write_text(json.dumps(declared))
    try:
        output = app.gatehouse("explain", "shop.example.test/api", HERE, "--format=json", expect=3).stdout
    finally:
        file.write_text(text)
    failure = json.loads(output)["traces"][0]["first_failure"]
    assert (failure["link"], failure["code"]) == ("controller", None)
