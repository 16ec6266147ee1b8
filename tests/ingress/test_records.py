"""Records that follow a load balancer, point at a name, or go to external-dns: at synth, and in a review."""

import json
import sys
from types import SimpleNamespace

import dns.message
import dns.rrset
import pytest

from constructs_lib import (
    Cluster,
    ClusterStack,
    CoreDns,
    ExternalDns,
    HelmRelease,
    IngressController,
    PodDnsConfig,
    ServiceRef,
    Workload,
)
from constructs_lib.routing.records import EXTERNAL_DNS
from gatehouse.explain.record import record_findings
from gatehouse.project import declared_stack
from gatehouse.review.judge import judge
from gatehouse.verify.external_dns import Instance
from gatehouse.verify.routes.findings import Verdict
from tests.review.plans import lines_of, two_synths
from tests.support.project import ROOT, example_zone, refused, released, run

WEB = ServiceRef("web", "apps", [80])
CLOUD = ExternalDns(["Example.COM."], ttl=60)
BALANCED = {"service_type": "LoadBalancer"}
ON_AWS = {**BALANCED, "service_annotations": {"service.beta.kubernetes.io/aws-load-balancer-type": "external"}}
FOLLOWS = "the load balancer of Service edge/public"
DELETES = "which deletes the records that it made if its policy is sync, and otherwise leaves them"


def controller(stack, *hosts, name="public", **settings):
    made = IngressController(stack, name, namespace="edge", **settings)
    for host in hosts:
        made.publish(WEB, host=host)
    return made


def server(stack, *zones, **settings):
    return CoreDns(stack, "dns", namespace="dns", zones=zones or [example_zone()], **settings)


def zone_lines(stack):
    return released(stack, "release_dns_dns")["ConfigMap/dns"]["data"]["example.test.zone"].splitlines()


def told(stack, name="public"):
    """What the Ingress of each host tells external-dns, which is the same under both prefixes."""
    found = {}
    for ingress in released(stack, f"routes_apps_{name}_edge").values():
        annotations = ingress["metadata"].get("annotations", {})
        old, new = ({k.removeprefix(p): v for k, v in annotations.items() if k.startswith(p)} for p in EXTERNAL_DNS)
        assert old.keys() == new.keys()
        assert all(old[key] == new[key] or "«" in old[key] for key in old)
        found[ingress["spec"]["rules"][0]["host"]] = new
    return found


def test_a_name_gives_cnames_and_each_host_goes_to_the_dns_that_has_its_zone(project):
    def build(stack):
        zone = example_zone()
        zone.add("www", "CNAME", "app")
        hosts = "app.example.test", "www.example.test", "shop.example.com"
        public = controller(stack, *hosts, addresses=["LB.example.net"], dns=[server(stack, zone), CLOUD])
        public.publish(WEB, host="hidden.example.com", record=False)
        controller(stack, "wiki.example.com", name="private")
        controller(stack, "a.example.com", name="traefik", dns=CLOUD, **BALANCED)
        controller(stack, "b.example.com", name="nginx", engine="ingress-nginx", dns=CLOUD, **BALANCED)
        return public.records

    stack = project.synth_stack(build)
    assert zone_lines(stack)[2::2] == [
        "app.example.test. 300 IN CNAME lb.example.net.",
        "www.example.test. 300 IN CNAME app.example.test.",
    ]
    assert {(record.type, record.values) for record in project.built} == {("CNAME", ("LB.example.net",))}
    handed, kept_out = {"controller": "dns-controller", "ttl": "60"}, {"controller": "none"}
    assert told(stack) == {
        "shop.example.com": {**handed, "target": "lb.example.net"},
        **dict.fromkeys(["app.example.test", "www.example.test", "hidden.example.com"], kept_out),
    }
    assert told(stack, "private") == {"wiki.example.com": kept_out}
    assert told(stack, "traefik") == {"a.example.com": handed}
    # ingress-nginx puts the addresses of nodes into an Ingress's status.
    assert "«" in told(stack, "nginx")["b.example.com"]["target"]
    assert "follows-service_edge_nginx" in stack["locals"]["routes_apps_nginx_edge--0"]


def test_an_app_with_no_external_dns_marks_no_route(project):
    stack = project.synth_stack(lambda stack: controller(stack).publish(WEB, host="a.test", record=False))
    assert told(stack) == {"a.test": {}}


def test_every_mistake_in_a_call_is_listed_at_synth(project):
    def build(stack):
        zone = example_zone(taken="192.0.2.9")
        zone.add("spf", "TXT", "v=spf1 -all")
        dns = server(stack, zone)
        zone.add("@", "MX", "10 mail")
        hosts = "mail.example.test", "spf.example.test", "lb.example.test", "both.example.test"
        controller(stack, *hosts, name="named", addresses=["lb.example.test"], dns=dns)
        controller(stack, "example.test", name="aws", dns=dns, **ON_AWS)
        public = controller(stack, "taken.example.test", "both.example.test", dns=[dns, CLOUD], **BALANCED)
        public.publish(WEB, host="a.example.com", annotations={f"{EXTERNAL_DNS[0]}target": "192.0.2.7"})
        public.publish(WEB, host="notexample.com")
        controller(stack, "a.example.com", name="other", addresses=["192.0.2.2"], dns=ExternalDns(["example.com"]))

    with refused(
        "addresses has the name lb.example.test., but spf.example.test cannot be a CNAME: it has other records",
        "mail.example.test cannot be a CNAME: the zone's MX record names it",
        "would point lb.example.test. at itself",
        "AWS gives Service edge/aws a name and no address, but example.test cannot be a CNAME: it is the apex",
        "give the load balancer fixed addresses and list them in addresses=",
        "both.example.test would point at Service edge/public, but edge/named",
        "annotations has external-dns.alpha.kubernetes.io/target, which addresses= decides",
        "notexample.com is outside every zone of its dns (example.com, example.test)",
        "a.example.com would point at 192.0.2.2, but edge/public",
        "gives it A 192.0.2.9; remove that record",
    ):
        project.synth_stack(build)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"addresses": ["192.0.2.256"]}, "list the IP addresses at which clients reach it, or one host name"),
        ({"addresses": ["lb.example.net", "192.0.2.1"]}, "a CNAME must be alone"),
        ({"dns": [CLOUD]}, "nothing for its records to point at"),
        ({"dns": ["example.com"], **BALANCED}, "pass a CoreDns, an ExternalDns, or a list"),
        ({"dns": example_zone(), **BALANCED}, "dns has a Zone"),
    ],
)
def test_a_wrong_source_or_target_is_refused(project, settings, message):
    with refused(message):
        project.synth_stack(lambda stack: controller(stack, **settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"domains": []}, "domains is empty"),
        ({"domains": "example.com"}, "domains"),
        ({"domains": ["*.example.com"]}, "write a domain"),
        ({"ttl": 0}, "ttl"),
        ({"annotations": ["a"]}, "annotations is a list; pass a dict"),
        ({"annotations": {"a b": "c"}}, "annotations has the key"),
        ({"annotations": {f"{EXTERNAL_DNS[1]}controller": "x"}}, "which record= decides"),
    ],
)
def test_a_wrong_external_dns_is_refused(settings, message):
    with refused("ExternalDns", message):
        ExternalDns(**{"domains": ["example.com"], **settings})


def test_a_server_in_another_stack_deploys_after_the_controller_that_exposes_it(project):
    def build(app):
        dns = server(ClusterStack(app, "dns", cluster=project.offline))
        public = controller(ClusterStack(app, "edge", cluster=project.offline), "app.example.test", dns=dns, **BALANCED)
        public.expose(dns.service, port=53)

    stacks = project.synth(build)
    assert {id: each["dependencies"] for id, each in project.manifest.items()} == {"dns": ["edge"], "edge": []}
    assert "terraform_remote_state" not in json.dumps(stacks)
    assert ["give it a cluster_ip=" in each for each in project.warnings] == [True]
    project.terraform("plan", stack="dns")  # before the controller, or any cluster, exists


def test_a_server_may_be_exposed_before_another_controller_makes_it_follow(project):
    def build(app):
        dns = server(ClusterStack(app, "dns", cluster=project.offline))
        edge = ClusterStack(app, "edge", cluster=project.offline)
        controller(edge, name="first").expose(dns.service, port=31053)
        controller(edge, "app.example.test", dns=dns, **BALANCED)

    project.synth(build)
    assert {id: each["dependencies"] for id, each in project.manifest.items()} == {"dns": ["edge"], "edge": []}


def test_stacks_that_wait_for_each_other_are_told_that_following_is_why(project):
    def build(app):
        dns = server(ClusterStack(app, "dns", cluster=project.offline))
        edge = ClusterStack(app, "edge", cluster=project.offline)
        controller(edge, "app.example.test", dns=dns, **BALANCED)
        Workload(edge, "a", namespace="apps", image="a:1", dns_config=PodDnsConfig(policy="None", nameservers=[dns]))

    with refused("Stack dns follows the address of Service edge/public; with addresses= there, it need not wait"):
        project.synth(build)


def test_a_raw_ingress_that_external_dns_would_publish_is_warned_of_and_is_to_check(project, tmp_path):
    def raw(name, class_name, **annotations):
        paths = [{"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 80}}}}]
        spec = {"ingressClassName": class_name, "rules": [{"host": f"{name}.example.com", "http": {"paths": paths}}]}
        metadata = {"name": name, "annotations": annotations}
        return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec}

    def build(stack, after):
        controller(stack, "shop.example.com", dns=CLOUD, **BALANCED)
        controller(stack, name="private", service_type="ClusterIP")
        marked = raw("marked", "private", **{f"{prefix}controller": "none" for prefix in EXTERNAL_DNS})
        if after:
            HelmRelease(stack, "raw", namespace="apps", objects=[raw("pay", "private"), raw("blog", "public"), marked])

    project.synth_stack(lambda stack: build(stack, True))
    assert ["external-dns will give pay.example.com records" in each for each in project.warnings] == [True]
    unmarked = [line.split()[1] for line in reviewed(tmp_path, build) if "CHECK" in line and "is not kept from" in line]
    assert unmarked == ["blog.example.com:", "pay.example.com:"]


def test_a_controller_cannot_wait_for_the_server_that_follows_it(project):
    def build(stack):
        dns = server(stack)
        controller(stack, "app.example.test", dns=dns, depends_on=[dns], **BALANCED)

    with refused("wait for each other in a circle", "edge/dns", "edge/public"):
        project.synth_stack(build)


def test_a_server_in_another_cluster_cannot_follow(project):
    def build(app):
        dns = server(ClusterStack(app, "dns", cluster=Cluster(kubeconfig="other", context="other")))
        controller(ClusterStack(app, "edge", cluster=project.offline), "app.example.test", dns=dns, **BALANCED)

    with refused("Service edge/public, which is in another cluster", "addresses="):
        project.synth(build)


def test_the_example_gives_a_providers_resources_the_status(project):
    kubeconfig = project.folder / project.offline.kubeconfig
    run(sys.executable, ROOT / "examples/provider_records.py", kubeconfig, "gone", "Z1", cwd=project.folder)
    records = json.loads((project.stack_folder() / "cdk.tf.json").read_text())["resource"]["aws_route53_record"]
    assert sorted(each["name"] for each in records.values()) == ["shop.example.com", "www.example.com"]
    assert all(
        "follows-service_ingress-public_public" in r[key] for r in records.values() for key in ("type", "records")
    )


@pytest.mark.parametrize(("answer", "verdict"), [("192.0.2.2", Verdict.OK), ("192.0.2.3", Verdict.FAILED)])
def test_explain_accepts_a_record_that_leads_to_the_hosts_other_server(project, monkeypatch, answer, verdict):
    def build(stack):
        names = server(stack)
        controller(stack, name="old", addresses=["192.0.2.1"]).publish(WEB, host="app.example.test")
        controller(stack, "app.example.test", name="new", addresses=["192.0.2.2"], dns=names)
        controller(stack, "other.example.test", name="other", addresses=["192.0.2.3"], dns=names)

    def ask(at, protocol, name, kind):
        reply = dns.message.make_response(dns.message.make_query(name, kind))
        reply.answer += [dns.rrset.from_text(name, 300, "IN", "A", answer)] * (kind.name == "A")
        return reply

    project.synth_stack(build)
    monkeypatch.setattr("gatehouse.explain.record.ask", ask)
    live = SimpleNamespace(stack=declared_stack(project.stack_folder()), address=lambda *_: ("127.0.0.1", 53))
    old = next(each for each in live.stack.declared["ingress"] if each["name"] == "old")
    assert [each.verdict for each in record_findings("app.example.test", old, [live], {})] == [verdict]


def reviewed(folder, build):
    found = lines_of(judge([two_synths(folder, lambda s: build(s, False), lambda s: build(s, True))], "code"))
    assert not [line for line in found if "follows-" in line]  # the blocks that read the status are plumbing
    return [line for line in found if "example." in line.partition(":")[0]]


def test_a_review_says_which_records_follow_a_load_balancer(tmp_path):
    def build(stack, after):
        dns = server(stack)
        hosts = "stays.example.test", "new.example.test" if after else "old.example.test"
        public = controller(stack, *hosts, dns=dns, **BALANCED, access_log=after)
        fixed = controller(stack, name="fixed", addresses=["192.0.2.1", "192.0.2.2", "2001:db8::1"], dns=dns)
        for host in ("example.test", "b.example.test"):
            (public if after else fixed).publish(WEB, host=host)
        (fixed if after else public).publish(WEB, host="c.example.test")

    three, cached = "A 192.0.2.1, A 192.0.2.2, AAAA 2001:db8::1", "(cached for up to 300 s)"
    assert [line for line in reviewed(tmp_path, build) if "ingress" not in line] == [
        f"example.test: b follows {FOLLOWS}, in place of {three} {cached}",
        f"example.test: c no longer follows {FOLLOWS}, and is {three} {cached}",
        f"example.test: @ follows {FOLLOWS}, in place of {three} {cached}",
        f"example.test: adds new, which follows {FOLLOWS}",
        f"example.test: removes old, which followed {FOLLOWS} {cached}",
    ]


def test_a_review_says_what_external_dns_is_handed_and_what_is_taken_from_it(tmp_path):
    def build(stack, after):
        dns = ExternalDns(["example.com"], ttl=60 if after else None)
        public = controller(stack, "stays.example.com", addresses=[f"192.0.2.{1 + after}"], dns=dns)
        public.publish(WEB, host="handed.example.com", record=after)
        public.publish(WEB, host="taken.example.com", record=not after)
        public.publish(WEB, host="never.example.com", record=False)
        if not after:
            public.publish(WEB, host="gone.example.com")

    assert sorted(reviewed(tmp_path, build)) == [
        "CHECK handed.example.com: is handed to external-dns, which points it at 192.0.2.2 in your provider's zone",
        f"CHECK taken.example.com: is taken from external-dns, {DELETES}",
        f"gone.example.com: is taken from external-dns, {DELETES}",
        "gone.example.com: no longer published through the ingress public to apps/web",
        "stays.example.com: external-dns points it at 192.0.2.2, and no longer at 192.0.2.1, with the TTL none -> 60",
    ]


def test_a_review_warns_that_the_first_external_dns_keeps_other_hosts_out(tmp_path):
    def build(stack, after):
        controller(stack, "shop.example.com", dns=CLOUD if after else None, **BALANCED)
        controller(stack, "wiki.example.com", name="private")

    assert reviewed(tmp_path, build) == [
        "CHECK shop.example.com: is handed to external-dns, which points it at the ingress public in your "
        "provider's zone",
        f"CHECK wiki.example.com: is now kept from external-dns, {DELETES}",
    ]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--source=service --source ingress --domain-filter=example.com --ingress-class=public --namespace=apps", None),
        ("--source=crd", "lacks --source=ingress"),
        ("--domain-filter=ample.com", "has --domain-filter=ample.com"),
        ("--exclude-domains=.example.com", "has --exclude-domains=.example.com"),
        ("--ingress-class=alb", "lacks --ingress-class=public"),
        (
            "--annotation-prefix=a.test/",
            "has --annotation-prefix=a.test/, so it cannot tell which hosts it is handed, and takes them all",
        ),
        ("--namespace=other", "has --namespace=other"),
    ],
)
def test_verify_says_which_flag_hides_a_host_from_external_dns(flags, reason):
    assert Instance("x", flags.split(), ready=True).why_blind("a.example.com", "ingress", "apps", "public") == reason
