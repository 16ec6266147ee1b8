"""Whether verify asks a Service itself, or goes through the API server."""

import socket

import pytest

from gatehouse.verify import reach
from gatehouse.verify.defaults import Via
from gatehouse.verify.results import Results
from gatehouse.verify.routes.source import Source


@pytest.fixture
def silent(monkeypatch):
    """A loopback port that drops new connections, as a firewall does, because its queue is full."""
    monkeypatch.setattr(reach, "CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, socket.create_connection(full.getsockname()):
        yield full.getsockname()[1]


def balancer(*ports, **spec):
    listed = [{"port": port, "protocol": "TCP"} for port in ports]
    status = {"loadBalancer": {"ingress": [{"ports": []}, {"ip": "127.0.0.1"}]}}
    return {"spec": {"type": "LoadBalancer", "ports": listed, **spec}, "status": status}


def test_a_silent_private_address_is_out_of_reach(silent):
    assert reach.why_out_of_reach(balancer(silent), list) == f"this machine gets no answer from 127.0.0.1:{silent}"


def test_a_refusal_or_an_answer_at_another_port_shows_that_the_silence_is_an_outage(silent):
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        assert reach.why_out_of_reach(balancer(silent, other.getsockname()[1]), list) is None
        other.listen()
        assert reach.why_out_of_reach(balancer(silent, other.getsockname()[1]), list) is None


def test_a_silent_public_load_balancer_is_an_outage_unless_it_admits_only_some_sources(silent, monkeypatch):
    monkeypatch.setattr("ipaddress.IPv4Address.is_global", True)
    assert reach.why_out_of_reach(balancer(silent), list) is None
    assert reach.why_out_of_reach(balancer(silent, loadBalancerSourceRanges=["192.0.2.0/24"]), list)


def test_strict_fails_a_detour_that_nobody_asked_for():
    detours = {"dns/dns": "no answer"}
    assert Results(detours=detours).passed
    assert not Results(detours=detours, strict=True).passed
    assert Results(detours=detours, strict=True, via=Via.api_server).passed


def test_a_forwarded_request_comes_from_the_pods_own_address():
    source = Source.towards(reach.Forwarded("127.0.0.1", 1), embedded=True)
    assert source.may_be_in(["127.0.0.0/8"])
    assert not source.may_be_in(["10.0.0.0/8"])
