"""What the review says of a server's records and restarts."""

import pytest

from constructs_lib import Derp, Headscale, HeadscalePolicy
from gatehouse.review.judge import judge
from gatehouse.review.readers.headscale_server import NO_LOGINS, NO_RELAY
from tests.review.plans import lines_of, two_synths

WIKI = {"extra_records": {"wiki.test": "100.64.0.9"}}
RELAY = {"derp": Derp(embedded=True, urls=[])}


def _review(folder, old, new):
    def build(arguments):
        return lambda stack: Headscale(
            stack, "vpn", namespace="hs", host="vpn.test", base_domain="ts.test", **arguments
        )

    return lines_of(judge([two_synths(folder, build(old), build(new))], "plan"))


def test_a_record_is_routine_unless_machines_connect_by_its_name(tmp_path):
    old = {"extra_records": {"gone.test": "100.64.0.8", "vpn.test": "192.0.2.1"}}
    new = {"extra_records": {"wiki.test": "100.64.0.9", "vpn.test": "192.0.2.2"}}
    assert _review(tmp_path, old, new) == [
        "CHECK hs/vpn: on the tailnet, vpn.test: 192.0.2.1 -> 192.0.2.2; machines connect by that name, and offline "
        "ones keep the old address",
        "hs/vpn: on the tailnet, gone.test loses its extra record for 100.64.0.8",
        "hs/vpn: on the tailnet, wiki.test now resolves to 100.64.0.9",
    ]


def test_a_first_policy_and_a_first_record_restart_nothing(tmp_path):
    said = "\n".join(_review(tmp_path, RELAY, {**RELAY, **WIKI, "policy": HeadscalePolicy(acls=[])}))
    assert "policy" in said
    assert [words for words in ("restart", "log in", "ConfigMap") if words in said] == []


@pytest.mark.parametrize(("relay", "outage"), [(RELAY, NO_RELAY), ({}, NO_LOGINS)])
def test_a_restart_names_its_outage(tmp_path, relay, outage):
    (line,) = _review(tmp_path, relay, {**relay, "split_dns": {"corp.test": "192.0.2.53"}})
    assert line.startswith("CHECK hs/vpn: on the tailnet, machines now ask 192.0.2.53 for corp.test; restarts")
    assert line.endswith(f"stopping it first: downtime; {outage}")
