import json

import pytest

from constructs_lib import Chart, ClusterStack, CoreDns, HelmRelease, Volume
from constructs_lib.kube.adoption_rules import added_protocols, losses
from gatehouse.cluster import COREDNS_IMAGE
from tests.contract.catalog import CHART
from tests.review.plans import entry, k8s, lines, lines_of, review_of
from tests.support.live import Load, answers
from tests.support.project import Project, commit_all, config_map, example_zone, refused

STORE = CHART.with_name("store_chart")
PASSWORD = "p4ss-77c1e0"


def uids(live, namespace, *names):
    return [live.get(namespace, name)["metadata"]["uid"] for name in names]


def test_a_release_and_its_claim_are_taken_over_only_if_nothing_is_lost(live, project, namespace):
    live.helm("install", "store", STORE, "-n", namespace, "--create-namespace", f"--set=password={PASSWORD}")
    objects = ("service/store", "secret/store", "pvc/data")
    before, same = uids(live, namespace, *objects), {"password": PASSWORD}

    def synth(release=None, volume=None, adopt=True):
        def build(stack):
            if release is not None:
                content = {} if "objects" in release else {"chart": Chart.folder(STORE)}
                HelmRelease(stack, "store", namespace=namespace, adopt=adopt, **content, **release)
            if volume is not None:
                Volume(stack, "data", namespace=namespace, adopt=adopt, **{"name": "data", "size": "2Gi", **volume})

        project.synth_stack(build, live.cluster)

    service, claim = f"Service {namespace}/store", f"PersistentVolumeClaim {namespace}/data"
    for arguments, *messages in (
        ({"release": {"objects": [config_map("a", {})]}}, f"would delete {service}", f"would delete {claim}"),
        ({"release": {"values": {"port": 81}}}, "its port 80/TCP would close", "its key password would get another"),
        ({"release": {"values": same}, "volume": {}}, f"its chart still makes {claim}"),
        ({"release": {"name": "stroe"}}, "there is no Helm release"),
        (
            {"volume": {"size": "1Gi", "storage_class": "fast"}},
            "cannot shrink",
            "storageClassName",
            "belongs to the Helm release",
        ),
        ({"volume": {"name": "dtaa"}}, "nothing with this name"),
    ):
        with refused(*messages):
            synth(**arguments)
    assert uids(live, namespace, *objects) == before

    moved = {"release": {"values": {**same, "claim": False}}, "volume": {}}
    synth(**moved)
    review = "\n".join(lines_of(review_of(project)))
    assert "Terraform takes it over" in review
    assert "BLOCKED" not in review
    assert PASSWORD not in review
    assert "password" not in review  # as it does not change
    project.apply()
    for adopt in (True, False):
        synth(**moved, adopt=adopt)
        project.assert_no_changes()
    assert uids(live, namespace, *objects) == before

    # Another app is refused in its plan, as an apply would save the import before it failed.
    other = Project(project.folder / "other")
    other.folder.mkdir()
    settings = {"namespace": namespace, "adopt": True, "chart": Chart.folder(STORE), **moved["release"]}
    other.synth(lambda app: HelmRelease(ClusterStack(app, "other", cluster=live.cluster), "store", **settings))
    assert "A stack that is not in this app, edge, owns" in " ".join(
        other.terraform("plan", stack="other", expect=1).output.split()
    )
    project.destroy()
    assert live.get(namespace, "service/store") is None
    assert "deletionTimestamp" not in live.get(namespace, "pvc/data")["metadata"]


def test_a_service_and_a_deployment_of_kubectl_are_taken_over_under_load(live, project, namespace):
    labels, zone = {"app": "old"}, "$TTL 60\n@ SOA ns h 1 2 3 4 5\n@ NS ns\nwww A 192.0.2.1\n"
    ports = [
        {"name": "dns-tcp", "protocol": "TCP", "nodePort": 31154},
        {"name": "dns", "protocol": "UDP", "nodePort": 31153},
    ]

    def pods(image=COREDNS_IMAGE):
        mounts = [{"name": "config", "mountPath": "/c"}]
        container = {"name": "dns", "image": image, "args": ["-conf", "/c/Corefile"], "volumeMounts": mounts}
        spec = {"containers": [container], "volumes": [{"name": "config", "configMap": {"name": "old"}}]}
        fields = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "old"}, "spec": fields}

    files = config_map("old", {"Corefile": "example.test {\nfile /c/db\n}\n", "db": zone})
    service = k8s(
        "Service",
        "old",
        metadata={"namespace": namespace},
        spec={"type": "NodePort", "selector": labels, "ports": [{**each, "port": 53} for each in ports]},
    )
    live.kubectl("create", "namespace", namespace)
    live.kubectl("apply", "-n", namespace, "-f", "-", input="\n".join(map(json.dumps, (files, pods(), service))))
    port, objects = live.port(namespace, "old"), ("service/old", "deploy/old", "configmap/old")
    before = uids(live, namespace, *objects)

    def server(stack, **arguments):
        arguments = {"zones": [example_zone(www="192.0.2.1")], "service_type": "NodePort", "replicas": 1, **arguments}
        CoreDns(stack, "dns", namespace=namespace, adopt=True, **arguments)

    with refused(f"ConfigMap {namespace}/old exists", "its selector is"):
        project.synth_stack(lambda stack: server(stack, name="old"), live.cluster)

    with refused("answers for example.test, and the code does not"):
        project.synth_stack(
            lambda stack: server(stack, service_name="old", zones=[], forward=["192.0.2.1"]), live.cluster
        )

    def release(stack, **pod):
        HelmRelease(stack, "legacy", namespace=namespace, objects=[files, pods(**pod)], adopt=True, timeout=5)

    with Load.of_queries(port, "www.example.test") as load:
        project.deploy(lambda stack: release(stack, image="gatehouse.invalid/missing:1"), live.cluster, expect=1)
        project.deploy(lambda stack: (release(stack), server(stack, service_name="old")), live.cluster)
        assert load.results_after(load.samples[-1].sent) == {"['192.0.2.1']"}
    assert load.lost == 0
    assert answers(port, "ns1.example.test") == ["192.0.2.53"]
    assert uids(live, namespace, *objects) == before
    project.synth_stack(lambda stack: (release(stack), server(stack, service_name="old")), live.cluster)
    project.assert_no_changes()
    assert {each["name"]: each["nodePort"] for each in live.get(namespace, "service/old")["spec"]["ports"]} == {
        "dns": 31153,
        "dns-tcp": 31154,
    }


def _service(ports=({"port": 53, "protocol": "UDP", "name": "dns"},), annotations=None, **spec):
    return k8s("Service", metadata={"annotations": annotations}, spec={"type": "LoadBalancer", "ports": ports, **spec})


@pytest.mark.parametrize(
    ("live_one", "new", "message"),
    [
        (_service(clusterIP="10.0.0.1"), _service(), None),
        (_service(clusterIP="10.0.0.1"), _service(clusterIP="10.0.0.2"), "its clusterIP is"),
        (_service(), _service(type="ClusterIP"), "its type is LoadBalancer"),
        (_service(), _service([{"port": 53, "protocol": "UDP", "name": "udp-53"}]), "refuses requests for a moment"),
        (_service(loadBalancerSourceRanges=["10.0.0.0/8"]), _service(), "lose its loadBalancerSourceRanges"),
        (_service(annotations={"cloud/internal": "true"}), _service(), "lose the annotation cloud/internal"),
        (_service(), _service([*_service()["spec"]["ports"], {"port": 53}]), "would lose one protocol"),
    ],
)
def test_what_a_service_would_lose(live_one, new, message):
    found = [*losses(live_one, new, live_one), *added_protocols(live_one, new)]
    assert [message in each for each in found] == ([True] if message else [])


def test_a_release_that_is_also_at_its_old_address_is_blocked():
    release = {"id": "x", "name": "x", "namespace": "apps", "chart": "app"}
    found = lines(entry("helm_release.old", release, None), entry("helm_release.new", release, release, importing={}))
    assert found[0].startswith("BLOCKED helm_release.old: is taken over at another address, and then deleted")


def test_a_review_of_code_alone_reads_no_cluster(project):
    app = """
        from cdktf import App
        from constructs_lib import Cluster, ClusterStack, Volume
        app = App()
        stack = ClusterStack(app, "edge", cluster=Cluster(kubeconfig="kubeconfig", context="gone"))
        Volume(stack, "data", name="data", namespace="apps", size="1Gi", adopt=True)
        app.synth()
    """
    assert project.offline
    project.write_app(app)
    commit_all(project.folder)
    project.gatehouse("review", "--base", "HEAD")
    assert "cannot read the cluster 'gone'" in project.gatehouse("review", expect=1).stderr
