"""The command lines of the control plane. Relative paths are in the state folder."""

from gatehouse.cluster.constants import CLUSTER_DOMAIN, LOOPBACK, NODE_IP, NODE_PORT_RANGE, SERVICE_NETWORK
from gatehouse.cluster.control import Program
from gatehouse.cluster.state import CERTIFICATE, INNER_KUBECONFIG, KEY, SERVICE_ACCOUNT_KEY, TOKENS
from gatehouse.tools import Tools

# Socket files in the private state folder, which etcd wants named like host:port. It has no authentication, so a
# TCP port would give the cluster to every local user and every pod.
ETCD_CLIENTS = "unix://localhost:2379"
ETCD_PEERS = "unix://localhost:2380"


def etcd(tools: Tools) -> Program:
    flags = {
        "name": "embedded",
        "data-dir": "etcd",
        "listen-client-urls": ETCD_CLIENTS,
        "advertise-client-urls": ETCD_CLIENTS,
        "listen-peer-urls": ETCD_PEERS,
        "initial-advertise-peer-urls": ETCD_PEERS,
        "initial-cluster": f"embedded={ETCD_PEERS}",
        "heartbeat-interval": "500",
        "election-timeout": "2500",
        "logger": "zap",
        "log-level": "warn",
    }
    return _program(tools, "etcd", flags)


def api_server(tools: Tools, port: int, *, node: bool) -> Program:
    flags = {
        "etcd-servers": ETCD_CLIENTS,
        "secure-port": str(port),
        "tls-cert-file": CERTIFICATE,
        "tls-private-key-file": KEY,
        "token-auth-file": TOKENS,
        "authorization-mode": "RBAC",
        "service-account-issuer": f"https://kubernetes.default.svc.{CLUSTER_DOMAIN}",
        "service-account-key-file": SERVICE_ACCOUNT_KEY,
        "service-account-signing-key-file": SERVICE_ACCOUNT_KEY,
        "service-cluster-ip-range": SERVICE_NETWORK,
        "service-node-port-range": "-".join(map(str, NODE_PORT_RANGE)),
        "profiling": "false",
        "enable-priority-and-fairness": "false",
        # Both wait again and again for a report of progress that etcd 3.4 does not send.
        "feature-gates": "SizeBasedListCostEstimate=false,DetectCacheInconsistency=false",
    }
    if node:
        flags |= {
            "bind-address": "0.0.0.0",  # of the cluster's network namespace
            "advertise-address": NODE_IP,
            "kubelet-preferred-address-types": "InternalIP",
            "kubelet-certificate-authority": CERTIFICATE,
            "kubelet-client-certificate": CERTIFICATE,
            "kubelet-client-key": KEY,
        }
    else:
        # A Service's endpoint may not be a loopback address.
        flags |= {"bind-address": LOOPBACK, "advertise-address": LOOPBACK, "endpoint-reconciler-type": "none"}
    return _program(tools, "kube-apiserver", flags)


def controllers(tools: Tools) -> list[Program]:
    shared = {"kubeconfig": INNER_KUBECONFIG, "leader-elect": "false", "secure-port": "0"}
    manager = {
        "root-ca-file": CERTIFICATE,
        "service-account-private-key-file": SERVICE_ACCOUNT_KEY,
        "flex-volume-plugin-dir": "volume-plugins",  # it creates this, by default in /usr/libexec
        "kube-api-qps": "200",  # all controllers share one limit here
        "kube-api-burst": "400",
    }
    return [_program(tools, "kube-controller-manager", shared | manager), _program(tools, "kube-scheduler", shared)]


def _program(tools: Tools, name: str, flags: dict[str, str]) -> Program:
    return Program(name, [tools.conda / "bin" / name, *(f"--{flag}={value}" for flag, value in flags.items())])
