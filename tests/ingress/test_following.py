"""Records that follow a load balancer under the stand-in for a cloud, asked of the real CoreDNS."""

import json

from constructs_lib import CoreDns, ExternalDns, IngressController, ServiceRef
from gatehouse.explain.record import record_findings
from gatehouse.project import declared_stack
from gatehouse.status.survey import survey
from gatehouse.verify.external_dns import handed_problems
from gatehouse.verify.followed import stale_records, with_status
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.zones import check_zones
from tests.review.plans import lines_of, review_of
from tests.support.cloud import Cloud
from tests.support.live import answers, eventually
from tests.support.project import example_zone

HOST, NAME = "app.example.test", "lb.example.net"
ADDRESSES = "198.51.100.10", "198.51.100.11", "2001:db8::10"


def test_records_follow_the_addresses_and_then_the_name(live, project, namespace, monkeypatch):
    from cdktf import TerraformOutput

    def edge(*hosts, **settings):
        def build(stack):
            dns = CoreDns(stack, "dns", namespace=namespace, zones=[example_zone()], replicas=1)
            both = [dns, ExternalDns(["example.com"])]
            public = IngressController(
                stack, "public", namespace=namespace, service_type="LoadBalancer", dns=both, replicas=1, **settings
            )
            public.expose(dns.service, port=53, protocol="TCP")
            for host in (HOST, "*.wild.example.test", "shop.example.com", *hosts):
                public.publish(ServiceRef("web", namespace, [80]), host=host)
            TerraformOutput(stack, "record", value=[public.records[0].type, list(public.records[0].values)])

        project.synth_stack(build, live.cluster)

    def checked():
        """What `verify` finds in the zone and in the status, and what `explain` says of the record."""
        cluster = LiveCluster(declared_stack(project.stack_folder()))
        (server,), (controller,) = cluster.stack.declared["dns"], cluster.stack.declared["ingress"]
        (zone,) = check_zones(with_status(server, cluster), cluster, None, None)
        (record,) = record_findings(HOST, controller, [cluster], {})
        return zone.differences, [problem.title for problem in stale_records(server, cluster)], record.text

    def handed():
        cluster = LiveCluster(declared_stack(project.stack_folder()))
        return [line for each in handed_problems(*cluster.stack.declared["ingress"], cluster) for line in each.details]

    def output():
        return json.loads(project.terraform("output", "-json").stdout)["record"]["value"]

    monkeypatch.setenv("GATEHOUSE_CLUSTER", live.env["GATEHOUSE_CLUSTER"])
    service = f"Service {namespace}/public"
    with Cloud(live, namespace, gives=ADDRESSES, marks=()) as cloud:
        edge()
        project.apply()
        port = live.port(namespace, "dns")
        assert answers(port, HOST) + answers(port, "a.wild.example.test", "AAAA") == list(ADDRESSES)
        assert output() == ["A", list(ADDRESSES[:2])]
        project.assert_no_changes()
        assert checked() == ([], [], f"{namespace}/dns answers {', '.join(ADDRESSES)}, as in the status of {service}")
        # Traefik copies the status to the Ingress, so all that is missing is external-dns itself.
        eventually(lambda: handed() == ["shop.example.com: no Deployment of the cluster runs external-dns"])

        cloud.give(namespace, "public", NAME)
        differences, (stale,), explained = checked()
        assert f"{HOST}. CNAME: declared {NAME}., got NOERROR with no record" in differences
        assert f"follow {service}, which is now at CNAME {NAME}. and not at A {ADDRESSES[0]}" in stale
        assert explained.endswith(f"but {service} is at {NAME}.; deploy the stack edge")
        rows = survey([declared_stack(project.stack_folder())])
        assert next(row for row in rows if row.component == "edge/dns").faults == [f"{stale}. Deploy the stack edge."]

        edge("example.test")
        refusal = " ".join(project.terraform("plan", expect=1).output.split())
        assert f"{service} has the name {NAME} and no address, but example.test cannot be a CNAME: it is the" in refusal

        edge(service_annotations={"example.test/note": "a change to the Service leaves the records known"})
        before = f"A {ADDRESSES[0]}, A {ADDRESSES[1]}, AAAA {ADDRESSES[2]}"
        said = f"app follows the load balancer of {service}: {before} -> CNAME {NAME}. (cached for up to 300 s)"
        assert f"example.test: {said}" in lines_of(review_of(project))
        project.terraform("apply", "plan.bin")
        assert answers(port, HOST) == answers(port, "a.wild.example.test") == [f"{NAME}."]
        assert output() == ["CNAME", [NAME]]
        assert checked()[:2] == ([], [])
