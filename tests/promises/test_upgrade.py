"""An app moves from the last release to this one, and then from cdktf to CDK Terrain. Neither replaces a resource."""

import json
import re
import shutil
import sys
import time
from pathlib import Path

import httpx
import pytest

from constructs_lib.contract import HELPER_LABEL, KEYS_ANNOTATION, NAME_LABEL, ROUTE_LABELS, TRAEFIK
from constructs_lib.dns.zones.dnssec import write_key
from constructs_lib.kube.adoption_rules import MANAGED
from constructs_lib.kube.load_balancers import AWS_TCP_UDP
from constructs_lib.routing.traefik import OWN_CONTROLLER, STOCK_CONTROLLER
from gatehouse.project import declared_stack
from gatehouse.review.between_stacks import RECORDED
from gatehouse.review.change import objects_of
from gatehouse.review.judge import judge
from gatehouse.review.readers.access import KEYS_LISTED
from gatehouse.review.readers.corefile import NEW_COMPANION
from gatehouse.review.readers.headscale_server import GAINS_RELOADER, NO_RELAY
from gatehouse.review.readers.helpers import WAITS_AGAIN
from gatehouse.review.readers.load_balancers import CLEARED, MARKED
from gatehouse.review.readers.outages import ENDS_CONNECTIONS
from gatehouse.review.readers.tailnet import CAN_SHUT_OUT
from gatehouse.review.sources.code import compared
from gatehouse.verify.contents import undeployed
from gatehouse.verify.declared import declared_resources
from gatehouse.verify.drift import find_drift
from gatehouse.verify.live import LiveCluster
from tests.contract.catalog import CHART, WIDGETS
from tests.headscale.server import IMAGE, load_image
from tests.promises import released
from tests.review.plans import lines_of
from tests.support.live import Load, eventually
from tests.support.project import Project, run

EVERY_CONSTRUCT = Path(__file__).with_name("every_construct.py").read_text()
LABELS_ONLY = f"Gatehouse's helper objects get the label {HELPER_LABEL}"
METRICS = "serves Prometheus metrics on port 10254 of each pod"
TRAEFIK_SETTINGS = f"{METRICS}; gives a request an hour to arrive, and not a minute"
ROUTER = "its pods gain the router, a sidecar for guarded routes that needs the image"
ALONE = "another Traefik in the cluster, such as that of k3s, no longer serves the routes of this ingress class"
MARK_BY_HAND = "kubectl annotate -n dns service dns gatehouse/managed=true"
MIRRORED = "mirror.example.test/hub/library"
NEW_FIRST = f"starting new ones first; {ENDS_CONNECTIONS}"
CONTROLLERS = ("release_ingress_traefik", "release_ingress_ingress-nginx")
WITH_SECONDARIES = "release_dns_dns"  # its signed zone has a wildcard, which the release served wrongly
TAILNET = re.compile("release_vpn_|release_apps_users|headscaleuser")
STOPS_FIRST = "restarts 1 pod, stopping it first: downtime"
MAY_DELETE = "headscale-user-wait: Role may now delete headscaleusers.headscale.dodo.cloud"
NEW_PROGRAM = "headscale-controller: the controller gets another version of Gatehouse's program"
COPIED = "its database and keys are now copied before each upgrade, with"
RELOADERS_ROLE = (
    "{0}/vpn-policy-reloader: Role may get configmaps vpn, pods/log vpn-0; patch pods vpn-0; gives Role "
    "vpn-policy-reloader in {0} to ServiceAccount {0}/vpn-policy-reloader; adds ConfigMap, ServiceAccount"
)
REWORDED = r"(The state of \w+ is of another|Stack \w+'s Terraform state belongs to a different) cluster.*?, run:"
HOME = "upgrade"
APP = f"""
from dataclasses import replace
from pathlib import Path
from cdktf import App
from constructs_lib import *
from gatehouse.embedded import embedded_cluster

app = App()
stack = ClusterStack(app, "edge", cluster=replace(embedded_cluster(), known_by=None))
here = {{"namespace": "{HOME}"}}
zone = Zone("example.test", nameservers=["ns1"])
zone.add("ns1", "A", "192.0.2.53")
keys = [DnssecKey.from_file(file) for file in Path("keys").glob("*.key")]
dns = CoreDns(stack, "dns", **here, zones=[zone], dnssec_keys=keys, replicas=1)
public = IngressController(stack, "upgrade", **here, addresses=["192.0.2.1"], dns=dns, replicas=1)
public.expose(dns.service, port=31153)
web = Workload(
    stack, "web", **here, image="busybox", port=8080,
    command=["sh", "-c", "trap exit TERM; echo served >/data/index.html; httpd -f -p 8080 -h /data & wait"],
    volumes={{"/data": Volume(stack, "data", name="data", **here, size="1Gi")}},
    env={{"PASSWORD": Secret(stack, "db", **here, keys=["password"]).ref("password")}},
    env_from=[ConfigMapGenerator(stack, "env", **here, literals=["A=b"])],
)
public.publish(web.service, host="app.example.test")
HelmRelease(stack, "chart", **here, chart=Chart.folder({str(CHART)!r}), values={{"text": dns.address}})
vpn = Headscale(
    stack, "vpn", **here, host="vpn.example.test", base_domain="ts.example.test", image="{IMAGE}",
    derp=Derp(embedded=True, urls=[]),
)
vpn.add_user("ci", pre_auth_key=PreAuthKey(secret_name="ci-key"))
app.synth()
"""


@pytest.fixture(scope="module")
def last_release(tmp_path_factory):
    return released.check_out(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def synthesized(last_release, tmp_path_factory):
    """The output folder of the app with every construct: from the last release, from this one, and on cdktn."""
    keys = write_key("example.test", tmp_path_factory.mktemp("keys")).parent

    def synth(source, env=None):
        folder = tmp_path_factory.mktemp("every-construct")
        shutil.copytree(keys, folder / "keys")
        (folder / "main.py").write_text(source)
        run(sys.executable, "main.py", WIDGETS.parent, cwd=folder, env=env)
        return folder / "out/stacks"

    return (
        synth(EVERY_CONSTRUCT, last_release),
        synth(EVERY_CONSTRUCT),
        synth(EVERY_CONSTRUCT.replace("cdktf", "cdktn")),
    )


def files_of(stacks):
    """Without the app's folder, CDKTF's own metadata, and the wording of the message for another cluster's state."""
    files = {}
    for path in (path for path in stacks.rglob("*") if path.is_file()):
        text = path.read_text().replace(str(stacks.parent.parent), "")
        if path.name == "cdk.tf.json":
            settings = json.loads(text, object_hook=lambda block: block | dict.fromkeys(block.keys() & {"//"}))
            text = re.sub(REWORDED, "", json.dumps(settings, separators=(",", ":")))
        files[str(path.relative_to(stacks))] = text
    return files


def without_ownership(config):
    """Without the blocks that let a component move between stacks, and the checks that a plan makes."""

    def kept(blocks):
        return {name: body for name, body in blocks.items() if not re.match(r"owner_|gatehouse_(?!cluster)", name)}

    config = config.replace('["terraform_data.gatehouse_checks"]', '["terraform_data.gatehouse_cluster"]')
    config = {key: value for key, value in json.loads(config).items() if key not in ("import", "removed")}
    for section in ("resource", "data"):
        config[section] = {kind: kept(named) for kind, named in config[section].items() if kept(named)}
    for section in config.keys() & {"locals", "variable"}:
        config[section] = kept(config[section])
    releases = config["resource"]["helm_release"]
    for name in list(releases):
        if "count" in releases[name]:
            del releases[name]
        elif "gatehouse_held_" in releases[name].get("values", [""])[-1]:
            releases[name]["values"].pop()
    return {key: value for key, value in config.items() if value != {}}


def without_what_is_ignored(config):
    """Without the settings that only a new release takes."""
    for release in config["resource"]["helm_release"].values():
        for ignored in release.pop("lifecycle", {}).get("ignore_changes", ()):
            del release[ignored]
    return config


def without_what_clouds_need(config):
    """Without the settings that leave a cloud's fields alone, and the annotation for AWS."""
    for provider in config["provider"]["kubernetes"]:
        for setting in ("ignore_annotations", "ignore_labels"):
            provider.pop(setting, None)
    for service in config["resource"].get("kubernetes_service_v1", {}).values():
        service.pop("lifecycle", None)
        annotations = service["metadata"].pop("annotations", {})
        if others := {key: value for key, value in annotations.items() if key not in (*MANAGED, AWS_TCP_UDP)}:
            service["metadata"]["annotations"] = others
    return config


def without_pinned_connection(config):
    """Without the settings that keep variables from redirecting a provider: empty ones, and Helm's host."""
    helm = [provider["kubernetes"] for provider in config["provider"]["helm"]]
    for settings in (*helm, *config["provider"]["kubernetes"]):
        for key in [key for key, value in settings.items() if not value or "local.gatehouse_kubeconfig" in str(value)]:
            del settings[key]
    return config


def without_controllers_values(config):
    """The test of the review covers those values, as it lists every field that it cannot put into words."""
    for name, release in config["resource"]["helm_release"].items():
        if name in (*CONTROLLERS, WITH_SECONDARIES) or TAILNET.match(name.removeprefix("crd_default_")):
            del release["values"]
    config["resource"]["helm_release"].get(CONTROLLERS[0], {}).pop("chart", None)  # it can now replace an IngressClass
    return config


def only_keys_of(old, new):
    """`new` without the keys that `old` lacks. gatehouse.json may gain keys, and must keep the others as they are."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: only_keys_of(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(only_keys_of, old, new))
    return new


def test_an_app_with_every_construct_synthesizes_as_before_apart_from_labels_ownership_and_controllers(synthesized):
    old, new, _ = map(files_of, synthesized)
    label = rf'\\*"{HELPER_LABEL}\\*":\\*"\w+\\*"'
    assert HELPER_LABEL not in str(old)
    assert HELPER_LABEL in str(new)
    for name in (
        name for name in old | new if not re.search("gatehouse_(held|program|objects-chart-classes)[-_]", name)
    ):
        unlabelled = re.sub(rf'\\*"labels\\*":\{{{label}\}},|,{label}', "", new[name])
        if name.endswith("cdk.tf.json"):
            unlabelled = re.sub(rf'"annotations":\{{"{KEYS_ANNOTATION}":"[^"]*"\}},', "", unlabelled)
            now = without_ownership(unlabelled)
            now = without_pinned_connection(without_what_clouds_need(without_what_is_ignored(now)))
            before, after = map(without_controllers_values, (json.loads(old[name]), now))
            assert after == before
        elif name.endswith("gatehouse.json"):
            assert only_keys_of(json.loads(old[name]), json.loads(unlabelled)) == json.loads(old[name])
        else:
            assert unlabelled == old[name], name


def test_a_traefik_release_changes_only_its_pods_their_files_and_its_class(synthesized):
    old, new, _ = synthesized
    stack = compared("edge", old / "edge", new / "edge")
    (release,) = (each for each in stack.resources if each.address == f"helm_release.{CONTROLLERS[0]}")
    before, after = ({item.key: item.body for item in side} for side in objects_of([release]))
    for bodies in (before, after):
        bodies["Deployment", "ingress", "traefik"]["spec"].pop("template")
        bodies["Pod", "ingress", "traefik-drain"]["spec"]["containers"][0].pop("image")
        bodies["ConfigMap", "ingress", "traefik"].pop("data")
    specs = [bodies["IngressClass", "", "traefik"].pop("spec") for bodies in (before, after)]
    assert specs == [{"controller": STOCK_CONTROLLER}, {"controller": OWN_CONTROLLER}]
    assert after.keys() - before.keys() == {("ConfigMap", "ingress", "traefik-router-program")}
    for key in (key for key in before if before[key] != after[key]):
        labels = after[key]["metadata"].get("labels", {})
        assert labels.pop(HELPER_LABEL), key
        before[key]["metadata"].setdefault("labels", {})
        assert after[key] == before[key]


def test_the_review_of_that_upgrade_names_only_the_labels_the_records_and_what_controllers_gain(synthesized):
    old, new, _ = synthesized
    found = {id: lines_of(judge([compared(id, old / id, new / id)], "plan")) for id in ("names", "edge", "apps")}
    both_protocols = "dns/dns: tells AWS, if it runs there, to carry TCP and UDP on one port"
    cleared = [f"CHECK dns/dns: {CLEARED}", f"| To keep them, first run: {MARK_BY_HAND}"]
    assert found["names"] == [
        *cleared,
        RECORDED,
        f"dns/dns: {NEW_COMPANION}",
        "dns/dns: for zone example.test, answers are now signed one by one",
        MARKED,
        f"{both_protocols}; restarts 2 pods, starting new ones first",
        KEYS_LISTED,
        LABELS_ONLY,
    ]
    assert found["apps"] == [
        f"CHECK apps/{MAY_DELETE}",
        f"CHECK apps/users: {STOPS_FIRST}",
        RECORDED,
        f"apps/{NEW_PROGRAM}",
        KEYS_LISTED,
        LABELS_ONLY,
        WAITS_AGAIN,
    ]
    assert found["edge"] == [
        f"CHECK traefik: {ALONE}",
        f"CHECK vpn/vpn: {COPIED} {MIRRORED}/postgres:18-alpine and {MIRRORED}/python:3.13-slim; "
        f"{STOPS_FIRST}; {NO_RELAY}",
        f"CHECK vpn/{MAY_DELETE}",
        f"CHECK {RELOADERS_ROLE.format('vpn')}",
        f"CHECK vpn/vpn-controller: {STOPS_FIRST}",
        RECORDED,
        MARKED,
        f"ingress/traefik: {TRAEFIK_SETTINGS}",
        f"ingress/ingress-nginx: {METRICS}; reloads its settings for rate limits, redirects, "
        f"the response headers that routes may set; its chart decides which pods restart; {ENDS_CONNECTIONS}",
        f"ingress/traefik: {ROUTER} {MIRRORED}/python:3.13-slim",
        CAN_SHUT_OUT,
        f"vpn/{NEW_PROGRAM}",
        f"vpn/vpn: {GAINS_RELOADER}, and needs the image {MIRRORED}/python:3.13-slim",
        f"ingress/traefik: image {MIRRORED}/traefik:v3.7.9 -> {MIRRORED}/traefik:v3.7.13; restarts 3 pods, {NEW_FIRST}",
        LABELS_ONLY,
        WAITS_AGAIN,
    ]


def test_it_synthesizes_the_same_on_cdktn(synthesized):
    _, with_cdktf, with_cdktn = map(files_of, synthesized)
    assert [name for name in with_cdktf | with_cdktn if with_cdktf.get(name) != with_cdktn.get(name)] == []


def objects(live):
    """The UID of everything in the namespace, pods included, and of the objects that belong to no namespace."""
    kinds = live.kubectl("api-resources", "--namespaced", "--verbs=list", "-o", "name").stdout.split()
    found = live.every(HOME, ",".join(kind for kind in kinds if not kind.startswith("events")))
    found += live.every(HOME, "clusterroles,clusterrolebindings,ingressclasses,crd,pv,namespaces")
    ours = (each for each in found if HOME in json.dumps(each) or "headscale.dodo.cloud" in each["metadata"]["name"])
    return {(each["kind"], each["metadata"]["name"]): each["metadata"]["uid"] for each in ours}


@pytest.fixture(scope="module")
def deployed(live, last_release, tmp_path_factory):
    load_image(live)
    project = Project(tmp_path_factory.mktemp("upgrade"))
    write_key("example.test", project.folder / "keys")
    project.write_app(APP)
    settings = {**live.env, f"TF_VAR_secret_{HOME}_db_password": "p4ss-71c0"}
    project.env = {**settings, **last_release}
    run("python", "main.py", cwd=project.folder, env=project.env)
    project.apply()
    project.env = settings
    yield project
    project.destroy()  # the headscale controller must release its user before the namespace can go
    live.kubectl("delete", "namespace", HOME, "--wait=false")


def test_a_cluster_that_the_last_release_deployed_takes_this_one_and_only_pods_and_the_class_are_new(live, deployed):
    before = objects(live)
    assert {"Pod", "PersistentVolumeClaim", "HeadscaleUser", "IngressClass", "Service"} <= {kind for kind, _ in before}
    assert live.every(HOME, "secrets,ingresses", "-l", HELPER_LABEL) == []
    (pod,) = live.every(HOME, "pods", "-l", f"{NAME_LABEL}={TRAEFIK}")
    routes = live.every(HOME, "ingresses", "-l", f"{NAME_LABEL}={ROUTE_LABELS[NAME_LABEL]}")
    review = re.sub(r"\S+/python:[\d.]+", "python", deployed.gatehouse("review").stdout)  # the cluster has its own
    assert sorted(line.strip() for line in review.splitlines()) == sorted(
        [
            "edge: 5 to check, 10 routine",
            f"CHECK    upgrade: {ALONE}",
            f"CHECK    {HOME}/vpn: {COPIED} python; {STOPS_FIRST}; {NO_RELAY}",
            f"CHECK    {HOME}/{MAY_DELETE}",
            f"CHECK    {RELOADERS_ROLE.format(HOME)}",
            f"CHECK    {HOME}/vpn-controller: {STOPS_FIRST}",
            RECORDED,
            MARKED,
            f"{HOME}/upgrade: {TRAEFIK_SETTINGS}",
            f"{HOME}/upgrade: {ROUTER} python; restarts 1 pod, {NEW_FIRST}",
            CAN_SHUT_OUT,
            f"{HOME}/{NEW_PROGRAM}",
            f"{HOME}/vpn: {GAINS_RELOADER}, and needs the image python",
            KEYS_LISTED,
            LABELS_ONLY,
            WAITS_AGAIN,
        ]
    )
    key = live.get(HOME, "secret", "ci-key")["data"]
    url = f"http://127.0.0.1:{live.port(HOME, 'upgrade', 80)}/"
    # Each request has a connection of its own, as the node picks a pod for each.
    with httpx.Client(headers={"Host": "app.example.test", "Connection": "close"}, trust_env=False) as client:

        def is_served():
            return client.get(url).raise_for_status().text == "served\n"

        eventually(is_served)
        with Load.of_queries(live.port(HOME, "dns"), "app.example.test") as queries, Load(is_served) as requests:
            deployed.cdktf("deploy", "--auto-approve")
            requests.results_after(time.monotonic(), count=10)
    assert (queries.lost, requests.lost) == (0, 0)
    assert len(live.every(HOME, "secrets,ingresses", "-l", f"{HELPER_LABEL} in (guard, probe)")) == 2
    assert live.every(HOME, "ingresses", "-l", f"{NAME_LABEL}={ROUTE_LABELS[NAME_LABEL]}") == routes != []
    eventually(lambda: live.get(HOME, "pod", pod["metadata"]["name"]) is None)
    replaced = {key for key, _ in before.items() - objects(live).items()}
    pods = {("Pod", name) for name in (pod["metadata"]["name"], "vpn-0", "vpn-controller-0")}
    assert replaced == {*pods, ("IngressClass", "upgrade")}  # its `controller` is immutable
    assert live.get(HOME, "secret", "ci-key")["data"] == key
    eventually(lambda: live.get(HOME, "headscaleuser", "ci")["status"]["ready"])
    assert live.get(HOME, "ingressclass", "upgrade")["spec"] == {"controller": OWN_CONTROLLER}


def test_the_revision_that_replaced_the_class_has_no_drift_and_can_be_rolled_back_to(live, deployed):
    def drifts():
        return find_drift(LiveCluster(declared_stack(deployed.stack_folder())), [(HOME, "upgrade-traefik")])

    stack = declared_stack(deployed.stack_folder())
    (release,) = (each for each in declared_resources(stack) if each.subject == f"{HOME}/upgrade-traefik")
    assert undeployed(release, LiveCluster(stack).revisions(HOME, "upgrade-traefik")[-1]) == []
    assert drifts() == []
    live.kubectl("delete", "-n", HOME, "poddisruptionbudget", "upgrade")
    (drift,) = drifts()
    live.helm(*drift.command)
    assert drifts() == []
    assert live.get(HOME, "ingressclass", "upgrade")["spec"] == {"controller": OWN_CONTROLLER}


def test_the_cdktn_cli_then_deploys_over_that_state_with_an_empty_plan(live, deployed):
    def cdktn(*arguments):
        return run("cdktn", *arguments, "--no-color", cwd=deployed.folder, env=deployed.env).output

    before = objects(live)
    deployed.write_app(APP.replace("cdktf", "cdktn"))
    output = cdktn("deploy", "--auto-approve")
    assert "No changes. Your infrastructure matches the configuration." in output
    assert "0 added, 0 changed, 0 destroyed" in output
    assert objects(live) == before
