"""What a review says when DNS sends the clients of a published host somewhere else."""

import pytest

from constructs_lib import CoreDns, ExternalDns, Gateway, IngressController, ServiceRef
from gatehouse.review.exposure.repointed import POINTER
from gatehouse.review.judge import judge
from gatehouse.review.model import Level
from tests.review.plans import two_synths
from tests.support.project import example_zone

WEB, API = (ServiceRef(name, "apps", [80]) for name in ("web", "api"))
BALANCED = {"service_type": "LoadBalancer"}
INTERNAL = {"service.beta.kubernetes.io/aws-load-balancer-scheme": "internal"}
DOMAINS = ("example.test", "example.com")  # in the CoreDns, and at external-dns
GATEWAY = "the Gateway infra/shared"


def moves(to, away="the ingress public"):
    return f"DNS sends its clients to {to}, and no longer to {away}"


def build(stack, after):
    zone = example_zone()
    zone.add("alias", "CNAME", "same")
    dns = [CoreDns(stack, "dns", namespace="dns", zones=[zone], **BALANCED), ExternalDns(["example.com"])]

    def controller(name, **settings):
        return IngressController(stack, name, namespace="edge", dns=dns, **settings)

    public = controller("public", keep_client_address=True, **BALANCED)
    inner = controller("inner", service_annotations=INTERNAL, **BALANCED)
    private = controller("private", service_type="ClusterIP", addresses=["10.96.0.80"])
    nginx = controller("nginx", engine="ingress-nginx", addresses=["192.0.2.7"])
    renumbered = controller("renumbered", addresses=[("192.0.2.1", "192.0.2.2")[after]])
    hidden = controller("hidden", addresses=[("192.0.2.3", "10.0.0.3")[after]])
    gateway = Gateway(stack, "shared", namespace="infra", http_listener="http", dns=dns)
    public.publish(WEB, host="alias.example.test", record=False)
    for domain in DOMAINS:
        for name, other in {"same": gateway, "inner": inner, "private": private, "nginx": nginx}.items():
            public.publish(WEB, host=f"{name}.{domain}", record=not after)
            other.publish(WEB, host=f"{name}.{domain}", record=after)
        public.publish(WEB, host=f"less.{domain}", tls="cert", record=not after)
        public.publish(API, host=f"less.{domain}", path="/api", record=not after)
        gateway.publish(WEB, host=f"less.{domain}", record=after)
        public.publish(WEB, host=f"open.{domain}", allow=["10.1.0.0/16"], tls="cert", record=not after)
        nginx.publish(WEB, host=f"open.{domain}", unguarded=True, record=after)
        gateway.publish(WEB, host=f"hasty.{domain}", record=after)
        gateway.publish(WEB, host=f"lost.{domain}", record=False)
        gateway.publish(WEB, host=f"done.{domain}")
        renumbered.publish(WEB, host=f"renumbered.{domain}")
        hidden.publish(WEB, host=f"hidden.{domain}")
        if not after:
            public.publish(WEB, host=f"hasty.{domain}")
            public.publish(WEB, host=f"lost.{domain}")
            public.publish(WEB, host=f"done.{domain}", record=False)
    if after:
        inner.publish(WEB, host="new.example.test")


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    sides = (lambda stack, after=after: build(stack, after) for after in (False, True))
    (stack,) = judge([two_synths(tmp_path_factory.mktemp("repointed"), *sides)], "code").stacks
    return stack.findings


def said(findings, host):
    """The clauses to check, without those of the edit that causes them."""
    lines = [each for each in findings if POINTER in each.about and host in (each.subject, *each.details)]
    assert all(each.level is Level.CHECK for each in lines)
    clauses = (clause for each in lines for clause in each.text.split("; "))
    return [each for each in clauses if not each.startswith(("external-dns points", "no longer published"))]


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "same": [moves(GATEWAY)],
        "nginx": [moves("the ingress nginx")],
        "inner": [moves("the ingress inner"), "there it is only internal"],
        "private": [moves("the ingress private"), "there it is not public"],
        "less": [
            moves(GATEWAY),
            "there /api goes to apps/web, and not to apps/api",
            "there it is only on the listener http, which may have no TLS",
        ],
        "open": [
            moves("the ingress nginx"),
            "there / now allows every address, and not only 10.1.0.0/16",
            "there it has no certificate",
        ],
        "hasty": [moves(GATEWAY), "clients that have cached the old record get no answer"],
        "done": [],
        "renumbered": [],
    }.items(),
)
def test_a_record_that_changes_servers_is_to_check_with_what_the_new_one_lacks(findings, domain, name, expected):
    assert said(findings, f"{name}.{domain}") == expected


def test_an_alias_goes_with_its_target(findings):
    assert said(findings, "alias.example.test") == [moves(GATEWAY), "there it has no route for /"]


def test_a_host_that_stays_published_and_loses_its_record_is_to_check(findings):
    lost = f"loses its DNS record at dns/dns, but is still published through {GATEWAY}"
    assert said(findings, "lost.example.test") == [lost]


def test_a_public_name_that_gets_a_private_address_is_to_check(findings):
    assert said(findings, "hidden.example.com") == ["its DNS record gets a private address"]
    (private,) = (each for each in findings if "private records publicly" in each.text)
    assert "new.example.test follows the internal load balancer of Service edge/inner" in private.details


def test_a_controllers_new_address_is_understood(findings):
    assert [each.sentence for each in findings if "does not understand" in each.text] == []
