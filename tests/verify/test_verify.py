import socket

import pytest

from gatehouse.verify.live import Address, outermost_address
from tests.support.project import Project

APP = """
from cdktf import App
from constructs_lib import ClusterStack, CoreDns, Zone
from gatehouse.embedded import embedded_cluster

zone = Zone({origin!r}, nameservers=["ns1"])
for record in {records!r}:
    zone.add(*record)
app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
CoreDns(stack, {name!r}, namespace="verify", zones=[zone], replicas=1)
app.synth()
"""
WWW, MAIL = ("www", "A", "192.0.2.1"), ("mail", "A", "192.0.2.25")


@pytest.fixture(scope="module")
def verify(live, tmp_path_factory):
    """Deploys WWW and MAIL, and verifies other code against that."""
    project = Project(tmp_path_factory.mktemp("verify"))
    project.env = live.env
    project.synth_app(APP.format(records=[WWW, MAIL], name="dns", origin="example.test"))
    project.apply()

    def verify(records, *arguments, name="dns", origin="example.test", expect=3):
        project.synth_app(APP.format(records=records, name=name, origin=origin))
        return " ".join(project.gatehouse("verify", *arguments, expect=expect).output.split())

    yield verify
    live.kubectl("delete", "namespace", "verify", "--wait=false")


def test_the_deployed_code_passes_and_gets_a_query_to_try(live, verify):
    output = verify([WWW, MAIL], expect=0)
    assert "verify/dns example.test 4 4 4 ok" in output
    assert f"dig @127.0.0.1 -p {live.port('verify', 'dns')} mail.example.test. A" in output


def test_through_the_api_server_only_tcp_is_asked_and_the_report_says_so(live, verify):
    output = verify([("www", "A", "192.0.2.2"), MAIL], "--via", "api-server")
    assert "verify/dns example.test 4 not asked 3 DIFFERS" in output
    assert "declared 192.0.2.2, got 192.0.2.1" in output
    assert "through the API server: verify/dns: --via says so That way checks no load balancer" in output


def test_each_kind_of_difference_is_named(live, verify):
    output = verify([("www", "A", "192.0.2.2"), (*MAIL, 60), ("new", "TXT", "x")])
    assert "5 2 2 DIFFERS" in output
    assert "www.example.test. A: declared 192.0.2.2, got 192.0.2.1" in output
    assert "mail.example.test. A: declared TTL 60, got 300" in output
    assert 'new.example.test. TXT: declared "x", got NXDOMAIN' in output


def test_a_record_that_is_served_but_no_longer_declared_is_a_difference(live, verify):
    assert "mail.example.test. A: 192.0.2.25 is still served, but the code no longer has it" in verify([WWW])


def test_a_zone_that_is_served_but_no_longer_declared_is_a_difference(live, verify):
    assert "example.test. at verify/dns: the zone is still deployed" in verify([], origin="other.test")


def test_a_server_that_was_never_deployed_is_a_difference(live, verify):
    assert "the cluster has no Service verify/other" in verify([WWW], name="other")


def test_a_server_that_does_not_answer_is_a_difference(live, verify):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "no answer from 127.0.0.1" in verify([WWW], "--server", f"127.0.0.1:{closed.getsockname()[1]}")


def test_wrong_usage_and_errors_have_their_own_exit_codes(project):
    assert "no cdktf.json" in project.gatehouse("verify", expect=1).output
    assert "is not like" in project.gatehouse("verify", "--server", "host:port", expect=2).output
    project.write_app(APP.format(records=[("www", "A", "nonsense")], name="dns", origin="example.test"))
    output = project.gatehouse("verify", expect=1).output
    assert "A data 'nonsense' is not valid" in output
    assert "Traceback" not in output


def test_a_service_is_asked_where_its_clients_reach_it():
    def node(ready, **addresses):
        listed = [{"type": kind, "address": address} for kind, address in addresses.items()]
        return {"status": {"conditions": [{"type": "Ready", "status": ready}], "addresses": listed}}

    def address(service):
        nodes = [node("False", ExternalIP="192.0.2.1"), node("True", InternalIP="10.0.0.2", ExternalIP="192.0.2.2")]
        return outermost_address(service, 53, "UDP", lambda: nodes)

    port = {"port": 53, "protocol": "UDP"}
    service = {"spec": {"clusterIP": "10.96.0.53", "ports": [port]}}
    assert address(service) == Address("10.96.0.53", 53)
    port["nodePort"] = 30053
    assert address(service) == Address("192.0.2.2", 30053)
    service["spec"]["type"] = "LoadBalancer"
    assert address(service) is None
    service["status"] = {"loadBalancer": {"ingress": [{"hostname": "lb.example.net"}]}}
    assert address(service) == Address("lb.example.net", 53)
    port["protocol"] = "TCP"
    assert address(service) is None
