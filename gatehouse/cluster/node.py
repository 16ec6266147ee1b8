"""The configuration and command lines of the node. Absolute paths are as its own mount namespace has them."""

import json
import secrets
import sys

from gatehouse.cluster.constants import (
    CLUSTER_DNS,
    CLUSTER_DOMAIN,
    LOOPBACK,
    MIRROR_HEADER,
    MIRROR_PORT,
    NODE_IP,
    NODE_NAME,
    NODE_RESOLV_CONF,
    NODE_STATE,
    POD_NETWORK,
    SANDBOX_IMAGE,
)
from gatehouse.cluster.control import Program
from gatehouse.cluster.state import CERTIFICATE, INNER_KUBECONFIG, KEY, State, write_json, write_private
from gatehouse.tools import Tools

CONTAINERD_CONFIG = """\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]  # it creates /opt/containerd

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{sandbox_image}"
disable_apparmor = true  # it would load a profile into the host's kernel
disable_hugetlb_controller = true
restrict_oom_score_adj = true
# The default before containerd 2.0, and the stricter one: what listens here listens on any cluster.
enable_unprivileged_ports = false

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = {cni_plugins}
conf_dir = "{state}/cni"

[plugins."io.containerd.grpc.v1.cri".registry]
mirrors."*".endpoint = ["http://{mirror}"]
headers.{mirror_header} = ["{mirror_key}"]
"""

# Routed, not bridged: Services then work whether or not the host has loaded br_netfilter.
CNI_CONFIG = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": POD_NETWORK, "routes": [{"dst": "0.0.0.0/0"}]}},
        {"type": "portmap", "capabilities": {"portMappings": True}},  # for host ports
    ],
}

KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": f"{NODE_STATE}/{CERTIFICATE}"}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},  # only the API server has the certificate
    "tlsCertFile": f"{NODE_STATE}/{CERTIFICATE}",
    "tlsPrivateKeyFile": f"{NODE_STATE}/{KEY}",
    "clusterDNS": [CLUSTER_DNS],
    "clusterDomain": CLUSTER_DOMAIN,
    "resolvConf": f"{NODE_STATE}/resolv.conf",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "hairpinMode": "none",
    # The node is a guest on this machine: it reserves nothing, evicts nothing and claims no priority.
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "evictionHard": {"memory.available": "0%"},
    "oomScoreAdj": 0,
    "featureGates": {"KubeletInUserNamespace": True},  # carry on where a container refuses a setting
    "imageGCHighThresholdPercent": 100,  # a collected image could never be pulled again
    "syncFrequency": "10s",  # how soon a changed ConfigMap or Secret reaches a running pod
}

KUBE_PROXY_CONFIG = {
    "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
    "kind": "KubeProxyConfiguration",
    "clientConnection": {"kubeconfig": f"{NODE_STATE}/{INNER_KUBECONFIG}"},
    "mode": "iptables",
    "clusterCIDR": POD_NETWORK,
    "iptables": {"minSyncPeriod": "100ms"},
    "oomScoreAdj": 0,
    # Zero leaves each alone; the table's size is a setting of the whole host.
    "conntrack": {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
}

CONTAINERD = Program("containerd", ["containerd", "--config=containerd.toml"])
PROVISIONER = Program("provisioner", [sys.executable, "-m", "gatehouse.cluster.provisioner"])


def configure(state: State, tools: Tools) -> None:
    cni_plugins = json.dumps(str(tools.node_conda / "lib/cni"), ensure_ascii=False)
    write_private(state.mirror_key, (mirror_key := secrets.token_hex()).encode())
    containerd = CONTAINERD_CONFIG.format(
        sandbox_image=SANDBOX_IMAGE,
        cni_plugins=cni_plugins,
        state=NODE_STATE,
        mirror=f"{LOOPBACK}:{MIRROR_PORT}",
        mirror_header=MIRROR_HEADER,
        mirror_key=mirror_key,
    )
    (state.folder / "containerd.toml").write_text(containerd, encoding="utf-8")
    (state.folder / "resolv.conf").write_text(NODE_RESOLV_CONF)
    (state.folder / "cni").mkdir(exist_ok=True)
    write_json(state.folder / "cni/pods.conflist", CNI_CONFIG)
    write_json(state.folder / "kubelet.json", KUBELET_CONFIG)
    write_json(state.folder / "kube-proxy.json", KUBE_PROXY_CONFIG)


def agents(tools: Tools) -> list[Program]:
    programs = tools.conda / "bin"
    name = f"--hostname-override={NODE_NAME}"
    kubelet = ["--config=kubelet.json", f"--kubeconfig={NODE_STATE}/{INNER_KUBECONFIG}", f"--node-ip={NODE_IP}", name]
    return [
        Program("kubelet", [programs / "kubelet", *kubelet]),
        Program("kube-proxy", [programs / "kube-proxy", "--config=kube-proxy.json", name]),
    ]
