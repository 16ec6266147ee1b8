"""A `pod_spec` that adds a sidecar, a volume or a capability."""

import json
from dataclasses import replace

import pytest

from constructs_lib import CoreDns, Headscale, HeadscaleController, Image, SecretRef, Workload
from gatehouse.review.judge import judge
from tests.review.plans import lines_of, two_synths
from tests.support.project import example_zone, refused, released

KINDS = {
    "Workload": lambda stack, **more: Workload(stack, "x", namespace="a", image="web:1", port=8080, **more),
    "CoreDns": lambda stack, **more: CoreDns(stack, "x", namespace="a", zones=[example_zone()], **more),
    "Headscale": lambda stack, **more: Headscale(
        stack, "x", namespace="a", host="a.test", base_domain="b.test", **more
    ),
    "HeadscaleController": lambda stack, **more: HeadscaleController(
        stack, "x", namespace="a", server="https://a.test", api_key=SecretRef("api", "key"), **more
    ),
    "chart": lambda stack, **more: KINDS["CoreDns"](stack, chart=CoreDns.OFFICIAL_CHART, **more),
}
MOUNT = {"name": "shared", "mountPath": "/shared"}
LOGS = {"name": "logs", "image": "shipper:2"}
EVERYTHING = {
    "volumes": [{"name": "shared", "emptyDir": {}}],
    "containers": [
        {"volumeMounts": [MOUNT], "securityContext": {"capabilities": {"add": ["NET_RAW"]}}},
        {**LOGS, "volumeMounts": [{**MOUNT, "readOnly": True}]},
    ],
}
RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def synth(project, kind, pod_spec, cluster=None, **more):
    return project.synth_stack(lambda stack: KINDS[kind](stack, pod_spec=pod_spec, **more), cluster)


def pod_of(stack):
    objects = released(stack, "release_a_x")
    return (objects.get("Deployment/x") or objects["StatefulSet/x"])["spec"]["template"]["spec"]


def sidecar(**fields):
    return {"containers": [{**LOGS, **fields}]}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "chart"])
def test_everything_is_added_and_nothing_of_ours_is_lost(project, kind):
    mirrored = replace(project.offline, image_mirror="mirror.test")
    plain, pod = (pod_of(synth(project, kind, pod_spec, mirrored)) for pod_spec in (None, EVERYTHING))
    (ours, *sidecars), (main, *kept, logs) = plain["containers"], pod["containers"]
    assert kept == sidecars
    volumes = [*plain.get("volumes", ()), *EVERYTHING["volumes"]]
    assert {each["name"]: each for each in pod["volumes"]} == {each["name"]: each for each in volumes}
    assert main["volumeMounts"] == [*ours.get("volumeMounts", ()), MOUNT]
    capabilities = ours["securityContext"]["capabilities"]
    assert main["securityContext"]["capabilities"] == {**capabilities, "add": [*capabilities.get("add", ()), "NET_RAW"]}
    assert (logs["image"], logs["securityContext"]) == ("mirror.test/library/shipper:2", RESTRICTED)
    assert logs["resources"]["requests"]


def test_the_official_chart_gets_them_as_values(project):
    stack = synth(project, "chart", EVERYTHING, values={"extraVolumes": [{"name": "own", "emptyDir": {}}]})
    values = json.loads(stack["resource"]["helm_release"]["release_a_x"]["values"][0])
    assert [volume["name"] for volume in values["extraVolumes"]] == ["shared", "own"]
    assert values["extraVolumeMounts"] == [MOUNT]
    assert values["securityContext"] == {"capabilities": {"add": ["NET_BIND_SERVICE", "NET_RAW"]}}
    assert [(each["name"], each["securityContext"]) for each in values["extraContainers"]] == [("logs", RESTRICTED)]


@pytest.mark.parametrize(
    ("given", "changed"),
    [({"readOnlyRootFilesystem": True}, {}), ({"privileged": True}, {"allowPrivilegeEscalation": True})],
)
def test_a_sidecar_stays_restricted_in_what_it_does_not_set(project, given, changed):
    pod = pod_of(synth(project, "Workload", sidecar(securityContext=given)))
    assert pod["containers"][1]["securityContext"] == RESTRICTED | given | changed


def test_an_image_may_be_a_value_or_a_token_and_a_port_of_ours_can_be_opened_on_the_node(project):
    from cdktf import TerraformVariable

    def build(stack):
        late = {"name": "late", "image": TerraformVariable(stack, "image").string_value}
        pulled = {**LOGS, "image": Image.parse("shipper:2", pull_policy="Always")}
        KINDS["Workload"](
            stack, pod_spec={"containers": [{"ports": [{"containerPort": 8080, "hostPort": 80}]}, pulled, late]}
        )

    main, logs, late = pod_of(project.synth_stack(build))["containers"]
    assert main["ports"] == [{"name": "main", "containerPort": 8080, "hostPort": 80}]
    assert (logs["imagePullPolicy"], late["image"]) == ("Always", "«0»")


@pytest.mark.parametrize(
    ("kind", "pod_spec", "message"),
    [
        *((kind, sidecar(volumeMounts=[MOUNT]), "logs mounts 'shared', but the pod has no such") for kind in KINDS),
        *((kind, {"containers": [{"name": "logs"}]}, "adds the sidecar 'logs' with no image") for kind in KINDS),
        *(
            (kind, sidecar(ports=[{"containerPort": port}]), f"and logs both use the port {port}/TCP")
            for kind, port in zip(KINDS, (8080, 8181, 9090, 8081, 53), strict=True)
        ),
        ("Workload", {"containers": LOGS}, "pod_spec.containers is a dict; pass a list"),
        ("Workload", {"containers": ["logs"]}, "pod_spec.containers[0] is a str; pass a dict"),
        ("Workload", {"volumes": [None]}, "pod_spec.volumes[0] is None; pass a dict"),
        ("Workload", {"volumes": [{"emptyDir": {}}]}, "pod_spec.volumes[0] has no name; add it"),
        ("Workload", {"volumes": [{"name": "a", "emptydir": {}}]}, "did you mean emptyDir?"),
        ("Workload", {"volumes": [{"name": "a", "secret": {}}]}, "the volume a has no secret.secretName"),
        ("Workload", {"volumes": [{"name": "a", "emptyDir": {}, "hostPath": {"path": "/"}}]}, "keep one"),
        ("Workload", {"nodeSelector": {"edge": True}}, "pod_spec.nodeSelector.edge is a bool; use a string"),
        ("Workload", sidecar(volumemounts=[]), "containers[0] has the key 'volumemounts', which Kubernetes would"),
        ("Workload", sidecar(env=[{"name": "A", "value": 1}]), "containers[0].env[0].value is an int; use a string"),
        ("Workload", sidecar(command="sleep 1"), "containers[0].command is a str; pass a list"),
        ("Workload", sidecar(image="Shipper"), "pod_spec.containers[0]: image "),
        ("Workload", sidecar(name="Logs"), "a container is named 'Logs'"),
        ("Workload", sidecar(name=None), "sets the image of Gatehouse's container main; use image="),
        ("Workload", {"containers": [LOGS, LOGS]}, "the pod has 2 containers named 'logs'"),
        ("Workload", sidecar(ports=[{"containerPort": 70000}]), "has the port 70000"),
        ("Workload", sidecar(ports=[{"containerPort": 81, "name": "main"}]), "has a port named main, as main has"),
        ("Workload", sidecar(readinessProbe={"tcpSocket": {"port": "web"}}), "has no port of that name"),
        ("Workload", sidecar(securityContext={"runAsUser": 0}), "set runAsNonRoot to False beside it"),
        ("Workload", sidecar(securityContext={"capabilities": {"add": ["CAP_NET_RAW"]}}), "did you mean NET_RAW?"),
        ("Workload", {"containers": [{"ports": [{"containerPort": 8080, "name": "web"}]}]}, "renames the port main"),
        ("CoreDns", {"volumes": [{"name": "config", "configMap": {"name": "a"}}]}, "replace Gatehouse's volume config"),
        ("Headscale", {"volumes": [{"name": "data", "emptyDir": {}}]}, "replace Gatehouse's volume data"),
        (
            "Headscale",
            {"containers": [{"volumeMounts": [{"name": "tmp", "mountPath": "/var/lib/headscale/"}]}]},
            "where the volume data is; use another path",
        ),
        ("chart", {"containers": [{"args": ["-quiet"]}]}, "containers[0] has args, which the chart cannot set"),
        ("chart", {"volumes": [{"name": "config-volume"}]}, "as is one of the chart's"),
    ],
)
def test_a_mistake_names_its_place_and_fix(project, kind, pod_spec, message):
    with refused("edge/x: ", message):
        synth(project, kind, pod_spec)


def test_an_init_container_is_sent_as_written_with_warnings(project):
    given = [{"name": "first", "image": "setup:1", "comand": ["true"]}]
    stack = synth(project, "Workload", {"initContainers": given}, replace(project.offline, image_mirror="mirror.test"))
    assert pod_of(stack)["initContainers"] == given
    assert ["did you mean command?" in each for each in project.warnings] == [True, False]
    assert "not the cluster's mirror.test/library/setup:1" in project.warnings[1]


def review(tmp_path, kind, *pod_specs):
    builds = (lambda stack, each=each: KINDS[kind](stack, pod_spec=each) for each in pod_specs)
    return "\n".join(lines_of(judge([two_synths(tmp_path, *builds)], "code")))


@pytest.mark.parametrize(("kind", "main"), [("Workload", "main"), ("Headscale", "headscale"), ("chart", "coredns")])
def test_the_review_says_each_in_words(tmp_path, kind, main):
    said = review(tmp_path, kind, None, EVERYTHING)
    assert said.startswith(f"CHECK a/x: its container {main} gains the capability NET_RAW")
    assert f"adds the volume shared (an empty folder) at /shared in {main}, /shared in logs (read-only)" in said
    assert "adds the sidecar logs, which runs shipper:2" in said
    assert "->" not in said


def test_the_review_of_taking_them_away_is_routine(tmp_path):
    said = review(tmp_path, "Workload", EVERYTHING, None)
    assert all(text in said for text in ("loses the capability NET_RAW", "removes the volume", "removes the sidecar"))
    assert not any(text in said for text in ("CHECK", "->"))


def test_the_review_still_lists_what_its_words_do_not_cover(tmp_path):
    node = {"volumes": [{"name": "node", "hostPath": {"path": "/var/log"}}]}
    said = review(tmp_path, "Workload", None, node | sidecar(command=["ship"], securityContext={"privileged": True}))
    assert said.startswith("CHECK a/x: adds the volume node (the node's own /var/log)")
    assert "containers[logs].securityContext.privileged none -> true" in said
    assert 'containers[logs].command none -> ["ship"]' in said


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
APART = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "zone"}


@pytest.mark.parametrize(
    ("affinity", "added"),
    [({"podAntiAffinity": {REQUIRED: [APART]}}, [APART]), ({"podAffinity": {REQUIRED: [APART]}}, []), (None, [])],
)
def test_no_affinity_lets_two_headscale_servers_onto_one_database(project, affinity, added):
    stack = project.synth_stack(lambda stack: KINDS["Headscale"](stack, pod_spec={"affinity": affinity}))
    template = released(stack, "release_a_x")["StatefulSet/x"]["spec"]["template"]
    ours, *theirs = template["spec"]["affinity"]["podAntiAffinity"][REQUIRED]
    assert ours["labelSelector"]["matchLabels"].items() < template["metadata"]["labels"].items()
    assert theirs == added
    assert template["spec"]["affinity"].get("podAffinity") == (affinity or {}).get("podAffinity")
