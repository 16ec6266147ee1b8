"""The order in which a cluster starts, and what counts as usable."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import dns.exception
import dns.message
import dns.query
import httpx

from gatehouse.cluster import addons, api, control, control_plane, credentials, daemon, images, loading, node
from gatehouse.cluster.constants import API_PORT, CLUSTER_DNS, CLUSTER_DOMAIN, LOOPBACK, NODE_IP, NODE_NAME
from gatehouse.cluster.state import INNER_KUBECONFIG, State, read_json, write_json
from gatehouse.cluster.store import Store
from gatehouse.errors import CommandError
from gatehouse.tools import Tools, pins
from gatehouse.tools.setup import has_control_plane, has_node

WAIT_SECONDS = 180
# A cluster that runs others is restarted.
PROGRAMS = pins.CONDA_PACKAGES | pins.NODE_CONDA_PACKAGES | {"image-mirror": "1"}


def node_obstacle(tools: Tools, *, wanted: bool) -> str | None:
    """Why a node is not worth trying here, and how to get one. Completes a sentence after "because"."""
    if not wanted:
        return "it was started with --no-node. To get a node, run `gatehouse cluster up`"
    if sys.platform != "linux":
        return "a node needs Linux. To get one, run this as root in a Linux virtual machine"
    if os.geteuid():
        return "a node needs root. To get one, run this as root, as in `sudo make deploy`"
    if not has_node(tools):
        return "the node's programs are not installed. To get a node, run `gatehouse setup` and fix what it reports"
    return None


def start(state: State, tools: Tools, obstacle: str | None) -> None:
    """Start afresh on whatever data `state` has. A start that fails leaves its logs and no process."""
    if not has_control_plane(tools):
        raise CommandError(f"the cluster's programs are not in {tools.root}; run `make setup` or `gatehouse setup`")
    daemon.stop(state)
    last_port = read_json(state.started).get("api_port", 0)
    state.started.unlink(missing_ok=True)
    for left_behind in filter(Path.is_socket, state.folder.iterdir()):  # etcd will not listen where one exists
        left_behind.unlink()
    credentials.ensure(state)
    try:
        reason = obstacle or _launch_isolated(state, tools)
        port = _start_without_node(state, tools, last_port) if reason else _start_with_node(state, tools, last_port)
    except BaseException:
        daemon.stop(state)
        raise
    write_json(state.started, {"api_port": port, "obstacle": obstacle, "no_node_reason": reason, "programs": PROGRAMS})


def _launch_isolated(state: State, tools: Tools) -> str | None:
    try:
        daemon.launch(state, tools, isolated=True)
    except daemon.IsolationRefused as refusal:
        daemon.stop(state)
        return (
            f"this host refuses the namespaces or cgroups that a node needs ({refusal}). To get a node, run "
            "`gatehouse cluster down`, then start again as root outside a container, or in a privileged one"
        )
    return None


def _start_without_node(state: State, tools: Tools, last_port: int) -> int:
    daemon.launch(state, tools, isolated=False)
    with control.listeners(last_port) as (probe, _):
        port: int = probe.getsockname()[1]
    credentials.write_kubeconfig(state, state.folder / INNER_KUBECONFIG, port)
    credentials.write_kubeconfig(state, state.kubeconfig, port)
    control.run(state, control_plane.etcd(tools), control_plane.api_server(tools, port, node=False))
    with api.connect(state.kubeconfig) as client:
        _start_controllers(state, tools, client)
        # One that an earlier start left would go on looking Ready.
        _wait(state, "the node to go", lambda: client.delete(f"/api/v1/nodes/{NODE_NAME}").status_code in (200, 404))
        _wait_for_service_account(state, client)
    return port


def _start_with_node(state: State, tools: Tools, last_port: int) -> int:
    port = control.forward(state, NODE_IP, API_PORT, preferred=last_port)
    credentials.write_kubeconfig(state, state.folder / INNER_KUBECONFIG, API_PORT)
    credentials.write_kubeconfig(state, state.kubeconfig, port)
    node.configure(state, tools)
    control.run(state, control_plane.etcd(tools), control_plane.api_server(tools, API_PORT, node=True), node.CONTAINERD)
    _load_images(state, tools)
    with api.connect(state.kubeconfig) as client:
        _start_controllers(state, tools, client)
        control.run(state, *node.agents(tools), node.PROVISIONER)
        _apply(state, client, addons.cluster_dns())
        _wait_for_service_account(state, client)
        # After a crash the API still says Ready, so only an answer shows that pods and Services work.
        dns_port = control.forward(state, CLUSTER_DNS, 53)
        _wait(state, "the cluster's DNS pod to answer", lambda: _dns_answers(dns_port))
        _wait(state, "the node to take pods", lambda: _node_takes_pods(client))
    return port


def _load_images(state: State, tools: Tools) -> None:
    store = Store(state, tools)
    try:
        store.add_local(images.catalog(tools))
        loading.restore(state, store)
    except CommandError as error:
        control.check_programs(state)
        raise CommandError(f"cannot load the node's images: {error}") from error


def _start_controllers(state: State, tools: Tools, client: httpx.Client) -> None:
    _wait(state, "the API server", lambda: client.get("/readyz").is_success)
    control.run(state, *control_plane.controllers(tools))
    _apply(state, client, [addons.DEFAULT_STORAGE_CLASS])


def _apply(state: State, client: httpx.Client, manifests: list[api.Object]) -> None:
    def applied() -> bool:
        for manifest in manifests:
            api.apply(client, manifest)
        return True

    _wait(state, "the API server to take the cluster's own objects", applied)


def _wait_for_service_account(state: State, client: httpx.Client) -> None:
    path = "/api/v1/namespaces/default/serviceaccounts/default"
    _wait(state, "the default service account", lambda: client.get(path).is_success)


def _dns_answers(port: int) -> bool:
    question = dns.message.make_query(f"kubernetes.default.svc.{CLUSTER_DOMAIN}.", "A")
    return bool(dns.query.udp(question, LOOPBACK, port=port, timeout=0.2).answer)


def _node_takes_pods(client: httpx.Client) -> bool:
    found = client.get(f"/api/v1/nodes/{NODE_NAME}").raise_for_status().json()
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in found["status"]["conditions"])
    waiting = {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}
    return ready and not any(taint["key"] in waiting for taint in found["spec"].get("taints", []))


def _wait(state: State, what: str, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    last_error = ""
    while time.monotonic() < deadline:
        control.check_programs(state)
        try:
            if done():
                return
        except (httpx.HTTPError, dns.exception.DNSException, ConnectionError) as error:
            last_error = f" ({error})"
        time.sleep(0.1)
    raise CommandError(
        f"waited {WAIT_SECONDS} s for {what}{last_error}; the logs are in {state.log('supervisor').parent}. "
        "`gatehouse cluster down` discards the cluster, and `gatehouse cluster up --no-node` does without a node"
    )
