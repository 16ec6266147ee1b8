"""`resolv_conf` against the file that the real kubelet writes."""

import json

from constructs_lib import PodDnsConfig
from gatehouse.cluster import BUSYBOX_IMAGE, CLUSTER_DNS, NODE_RESOLV_CONF
from tests.support.live import IDLE

OWN = {
    "nameservers": ["192.0.2.1", CLUSTER_DNS],
    "searches": ["example.test", "cluster.local", "node.test"],
    "options": {"ndots": 2, "rotate": None, "timeout": 3},
}
TOO_MANY = {"nameservers": ["192.0.2.1", "192.0.2.2", "192.0.2.3"], "searches": [f"s{n}.test" for n in range(32)]}
PODS = {
    "plain": (PodDnsConfig(), False),
    "cluster-first": (PodDnsConfig(**OWN), False),
    "cluster-first-on-host": (PodDnsConfig(**OWN), True),
    "with-host-net": (PodDnsConfig(policy="ClusterFirstWithHostNet", **OWN), True),
    "default": (PodDnsConfig(policy="Default", **OWN), False),
    "none": (PodDnsConfig(policy="None", **OWN), False),
    "cut": (PodDnsConfig(**TOO_MANY), False),
}


def _with_sorted_options(text):
    lines = [line.split() for line in text.splitlines()]
    return "".join(" ".join([key, *(sorted(rest) if key == "options" else rest)]) + "\n" for key, *rest in lines)


def test_the_prediction_is_the_file_in_the_pod_for_every_policy(live, namespace):
    live.kubectl("create", "namespace", namespace)
    live.kubectl("wait", "-n", namespace, "--for=create", "serviceaccount/default")
    main = {"name": "main", "image": BUSYBOX_IMAGE, "command": IDLE}
    for name, (config, host_network) in PODS.items():
        spec = {"containers": [main], "hostNetwork": host_network, **config.to_kubernetes()}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        live.kubectl("create", "-n", namespace, "-f", "-", input=json.dumps(pod))
    live.kubectl("wait", "-n", namespace, "--for=condition=Ready", "pods", "--all", "--timeout=120s")

    real = {name: _with_sorted_options(live.exec(namespace, name, "cat", "/etc/resolv.conf")) for name in PODS}
    node = {"namespace": namespace, "cluster_dns": CLUSTER_DNS, "node_resolv_conf": NODE_RESOLV_CONF}
    assert {name: config.resolv_conf(host_network=host, **node) for name, (config, host) in PODS.items()} == real
