import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from constructs_lib import ConfigError, PodDnsConfig
from tests.support.project import refused

CASES = json.loads((Path(__file__).parent / "api_verdicts.json").read_text())["cases"]


def _accepted(case):
    try:
        return PodDnsConfig.from_kubernetes(case)
    except ConfigError:
        return None


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_it_agrees_with_the_api_server(case):
    config = _accepted(case)
    assert (config is not None) == case["accepted"]
    if config and case["warned"]:
        assert config.warnings


def test_the_recorded_verdicts_are_those_of_a_real_api_server(live):
    for case in CASES:
        settings = {key: case[key] for key in ("dnsPolicy", "dnsConfig", "hostNetwork") if key in case}
        spec = {"containers": [{"name": "main", "image": "busybox"}], **settings}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "verdict"}, "spec": spec}
        result = live.kubectl("create", "--dry-run=server", "-f", "-", input=json.dumps(pod), expect=None)
        assert (result.returncode == 0) == case["accepted"], case["case"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"ndot": 2}}, "did you mean 'ndots'?"),
        ({"options": {"ndots": "many"}}, "use a whole number from 0 to 15"),
        ({"options": {"ndots": None}}, "use a whole number from 0 to 15"),
        ({"options": {"ndots:2": None}}, "write names and values apart"),
        ({"options": {"rotate": False}}, "option rotate is on whatever its value"),
        ({"options": ["rotate"]}, "write them like"),
        ({"searches": "example.test"}, "write searches=['example.test']"),
        ({"nameservers": ["192.0.2.1:53"]}, "with no port"),
        ({"policy": None}, "write the string 'None'"),
    ],
)
def test_a_mistake_comes_with_its_fix(arguments, message):
    with refused(message):
        PodDnsConfig(**arguments)


def test_what_the_kubelet_would_cut_is_refused():
    three = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
    assert PodDnsConfig(policy="None", nameservers=three).check() == []
    with refused("nameservers has 3 entries, but ClusterFirst leaves room for 2"):
        PodDnsConfig(nameservers=three).check()

    searches = [f"s{n}.test" for n in range(30)]
    assert PodDnsConfig(searches=searches[:29]).check() == []
    with refused("the kubelet would cut 1 of the searches, from 's29.test' on"):
        PodDnsConfig(searches=searches).check()


def test_cluster_first_on_the_host_network_is_refused():
    assert PodDnsConfig(policy="ClusterFirstWithHostNet").check(host_network=True) == []
    with refused("acts as Default on a host-network pod"):
        PodDnsConfig().check(host_network=True)


@pytest.mark.parametrize("blocks", [None, [], [None], [{}], [{"nameservers": None, "searches": [], "option": None}]])
def test_empty_and_null_blocks_are_an_empty_config(blocks):
    config = PodDnsConfig.from_terraform(blocks)
    assert config == PodDnsConfig()
    assert config.to_terraform() == []
    assert config.to_kubernetes() == {"dnsPolicy": "ClusterFirst"}


def test_an_option_with_no_value_stays_apart_from_one_with_an_empty_value():
    options = [{"name": "rotate"}, {"name": "edns0", "value": ""}, {"name": "ndots", "value": "2"}]
    config = PodDnsConfig.from_terraform([{"option": options}], policy="Default")
    assert config.to_kubernetes() == {"dnsPolicy": "Default", "dnsConfig": {"options": options}}
    assert config.to_terraform() == [{"option": options}]


def test_a_field_of_the_other_form_is_refused_and_not_dropped():
    with refused("'options' is not a field here; use option"):
        PodDnsConfig.from_terraform([{"options": [{"name": "rotate"}]}])
    with refused("dns_config has 2 blocks"):
        PodDnsConfig.from_terraform([{}, {}])


@given(
    policy=st.sampled_from(["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]),
    nameservers=st.lists(st.ip_addresses().map(str), min_size=1, max_size=3),
    searches=st.lists(st.from_regex(r"[a-z]{1,5}(\.[a-z]{1,5})?\.?", fullmatch=True), max_size=4),
    options=st.lists(st.sampled_from([("ndots", 0), ("ndots", "3"), ("rotate", None), ("edns0", "")]), max_size=4),
)
def test_both_conversions_lose_nothing(policy, nameservers, searches, options):
    config = PodDnsConfig(policy=policy, nameservers=nameservers, searches=searches, options=options)
    assert PodDnsConfig.from_kubernetes(json.loads(json.dumps(config.to_kubernetes()))) == config
    assert PodDnsConfig.from_terraform(config.to_terraform(), policy=policy) == config


def test_values_do_not_start_node():
    code = "import sys; from constructs_lib import Cluster, PodDnsConfig, Zone; sys.exit('cdktf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("wrong", [{"kind": "Pod", "spec": {}}, {"searches": ["a.test"]}, {"dns_policy": "None"}, []])
def test_what_is_not_a_pod_spec_is_never_read_as_an_empty_one(wrong):
    with refused("from_kubernetes: "):
        PodDnsConfig.from_kubernetes(wrong)
