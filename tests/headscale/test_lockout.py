"""The names that a machine needs in order to connect must resolve while the tailnet is down."""

import json

import pytest

from constructs_lib import CoreDns, Derp, Headscale, IngressController, Oidc, SecretRef, ServiceRef
from tests.support.project import example_zone, refused, released

DNS = object()
INSIDE, OWN_HTTPS = "10.96.0.80", "https://dns.example.test/dns-query"
LOST = "cannot resolve the login host vpn.example.test"


def _oidc(host):
    return Oidc(issuer=f"https://{host}/x", client_id="hs", client_secret=SecretRef("a", "b"), allowed_groups=["vpn"])


def _records(project, *, addresses=None, exposed=True, private=None, **arguments):
    def build(stack):
        dns = CoreDns(stack, "dns", namespace="dns", zones=[example_zone()])

        def filled(value):
            if isinstance(value, dict):
                return {key: filled(each) for key, each in value.items()}
            return [*map(filled, value)] if isinstance(value, list) else dns.address if value is DNS else value

        given = {"host": "vpn.example.test", "base_domain": "ts.example.test", **filled(arguments)}
        if addresses is not None:
            given |= {
                "ingress": IngressController(stack, "public", namespace="edge", addresses=addresses),
                "tls": "tls",
            }
            if exposed:
                given["ingress"].expose(dns.service, port=53)
        vpn = Headscale(stack, "vpn", namespace="hs", **given)
        if private:
            vpn.private_ingress("private", namespace="in", address=INSIDE).publish(
                ServiceRef("a", "b", [80]), host=private
            )

    data = released(project.synth_stack(build), "release_hs_vpn")["ConfigMap/vpn"]["data"]
    return {each["name"]: each["value"] for each in json.loads(data["records.json"])}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split_dns": {"Example.Test.": DNS}}, LOST),
        ({"split_dns": {"example.test": DNS}, "addresses": ["lb.example.net"]}, LOST),
        ({"split_dns": {"example.test": DNS}, "addresses": ["192.0.2.1"], "magic_dns": False}, "magic_dns=True"),
        ({"nameservers": ["100.64.0.53"]}, "nameservers sends every name"),
        ({"config": {"dns.nameservers.split": {"test": [DNS]}}}, LOST),
        ({"split_dns": {"example.test": [], "vpn.example.test": "192.0.2.53"}}, "gives example.test no resolver"),
        ({"extra_records": {"VPN.example.test": "100.64.0.1"}}, "into the tailnet"),
        ({"split_dns": {"corp.test": DNS}, "oidc": _oidc("id.corp.test")}, "the OIDC provider id.corp.test"),
        ({"oidc": _oidc("id.ts.example.test")}, "base_domain ts.example.test has only machines"),
        ({"oidc": _oidc("id.corp.test"), "private": "id.corp.test"}, "the OIDC provider id.corp.test into the tailnet"),
        ({"extra_records": {"vpn.example.test": INSIDE}, "private": "a.corp.test"}, "into the tailnet"),
        ({"split_dns": {"example.test": INSIDE}, "private": "a.corp.test"}, LOST),
        ({"nameservers": [OWN_HTTPS]}, "a resolver that Tailscale cannot use"),
    ],
)
def test_settings_that_would_lock_machines_out_are_refused(project, arguments, message):
    with refused("edge/vpn: ", message):
        _records(project, **arguments)


@pytest.mark.parametrize("arguments", [{"split_dns": {"example.test": DNS}}, {"nameservers": [DNS]}])
def test_a_host_whose_address_is_known_gets_a_record_instead(project, arguments):
    assert _records(project, addresses=["192.0.2.1"], **arguments) == {"vpn.example.test": "192.0.2.1"}
    assert ["gets an extra record for 192.0.2.1" in warning for warning in project.warnings] == [True]


@pytest.mark.parametrize(
    "arguments",
    [
        {"split_dns": {"wiki.example.test": DNS, "n.example.test": DNS}},
        {"split_dns": {"example.test": DNS, "vpn.example.test": "192.0.2.53"}},
        {"split_dns": {"example.test": DNS}, "extra_records": {"vpn.example.test": "192.0.2.1"}},
        {"split_dns": {"example.test": "10.0.0.1"}, "addresses": ["10.0.0.1"]},
        {"nameservers": [DNS, "192.0.2.53"]},
        {"nameservers": ["https://dns.nextdns.io/abc123"]},
        {"nameservers": [DNS], "override_local_dns": False},
    ],
)
def test_settings_that_do_no_harm_are_taken_as_they_are(project, arguments):
    assert _records(project, **arguments) == arguments.get("extra_records", {})
    assert project.warnings == []


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ({"nameservers": ["10.0.0.53"]}, "a resolver that may be private"),
        ({"split_dns": {"corp.test": OWN_HTTPS}}, "dns.example.test will answer nothing"),
        ({"nameservers": ["192.0.2.1"], "addresses": ["192.0.2.1"], "exposed": False}, "has no port 53"),
        ({"split_dns": {"corp.test": DNS}, "derp": Derp(urls=["https://a.corp.test/map"])}, "give each relay"),
    ],
)
def test_what_synth_cannot_know_gets_a_warning(project, arguments, warning):
    assert _records(project, **arguments) == {}
    assert [warning in each for each in project.warnings] == [True]
