"""examples/pcloud.py against the definitions that it reproduces, field by field."""

import json
import re
import shutil
import sys

import pytest

from constructs_lib import Image
from constructs_lib.checks.yaml_file import read_documents
from constructs_lib.kube.merging import merged
from tests.conftest import SHARED
from tests.contract.catalog import CHART
from tests.support.project import ROOT, Project, commit_all, released, run

INPUTS = {
    "input.apiConfigMapName": "api-config",
    "input.volume.size": "1Gi",
    "input.volume.claimName": "data",
    "input.volume.mountPath": "/etc/zone-configs",
    "input.controllerReplicaCount": 3,
    "global.pcloudEnvName": "dodo",
    "networks.public.ingressClass": "dodo-ingress-public",
}
# What lies between the hunks of the ingress diff, as the notes beside it say.
GAPS = [
    "",
    "helm: {\nnginx: {",
    "matchLabels: {",
    "",
    '}\nudp: {\n"53": 53\n}\n}',
    '"proxy-body-size": "200M"',
    "}\n}",
]
_UNSAFE_IMAGE = "v1.8.0 has CVE-2025-1974; the default is the last release"
DIFFERENCES = {
    "dns-zone-controller.kubeRBACProxy.image.repository": "gcr.io no longer has the image",
    "coredns.servers.0.plugins": "ours also log errors, serve what is written later, and refuse other names",
    "coredns.extraConfig.import.parameters": "ours is a pattern, as importing a missing file is fatal on a new volume",
    "coredns.rbac.pspEnable": "left unset, which is off: Kubernetes no longer has pod security policies",
    "coredns.zoneFiles": "one empty file holds a new pod back until its node has seen the ConfigMap",
    "nginx.controller.image.tag": _UNSAFE_IMAGE,
    "nginx.controller.service.enabled": "the Kubernetes provider makes it, as Helm's patch loses 53/UDP or 53/TCP",
    "port-allocator": "PortAllocator does its job at synth, with a committed lock file, and so needs no SSH key",
}


def origin(name):
    if not (path := SHARED / "origin" / name).is_file():
        pytest.skip("the origin's files are not beside this checkout")
    return path.read_text()


def cue_fields(diff, gaps=("",)):
    """The leaves of the little CUE that those files use, by dotted path."""
    hunks = re.split(r"(?m)^@@.*\n", diff)[1:]
    lines = "\n".join(f"{gap}\n" + re.sub(r"(?m)^-.*|^\+", "", hunk) for gap, hunk in zip(gaps, hunks, strict=True))
    fields, open_paths, counts = {}, [()], {}
    for line in map(str.strip, lines.splitlines()):
        *keys, value = (part.strip('"') if n < line.count(": ") else part for n, part in enumerate(line.split(": ")))
        path = (*open_paths[-1], *keys)
        if line.startswith(("}", "]")):
            del open_paths[-len(line.strip(",")) :]
        elif value in ("{", "[", "[{"):
            if not keys:
                counts[path] = counts.get(path, -1) + 1
                path = (*path, str(counts[path]))
            open_paths += [path, (*path, "0")] if value == "[{" else [path]
        elif keys:
            fields[".".join(path).removeprefix("out.")] = value
    return fields


def helm_values(fields):
    known = dict(INPUTS)
    for key in {path.rpartition(".")[0] for path in fields if path.startswith("images.")}:
        parts = {
            path.rpartition(".")[2]: json.loads(text) for path, text in fields.items() if path.startswith(f"{key}.")
        }
        image = Image(**{name: parts[name] for name in parts.keys() - {"pullPolicy"}})
        parts |= {"fullName": image.full_name, "imageName": image.image_name}
        known |= {f"{key}.{name}": value for name, value in parts.items()}

    def value_of(text):
        if text in known or text in fields:
            return known[text] if text in known else value_of(fields[text])
        return json.loads(re.sub(r"\\\((.*?)\)", lambda name: known[name[1]], text))

    wanted = ((path.split(".", 3), text) for path, text in fields.items() if re.match(r"helm\.[^.]+\.values\.", path))
    return {f"{path[1]}.{path[3]}": None if path[1] == "port-allocator" else value_of(text) for path, text in wanted}


def leaves(value, path):
    yield path, value
    for key, member in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield from leaves(member, f"{path}.{key}")


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    project, charts = Project(tmp_path_factory.mktemp("pcloud")), tmp_path_factory.mktemp("charts")
    shutil.copytree(CHART, charts / "charts/dns-ns-controller")
    arguments = ("pcloud", charts, commit_all(charts))
    run(
        sys.executable,
        ROOT / "examples/pcloud.py",
        *arguments,
        cwd=project.folder,
        env={"XDG_CACHE_HOME": str(project.folder)},
    )
    project.manifest = json.loads((project.folder / "cdktf.out/manifest.json").read_text())["stacks"]
    project.stack = json.loads((project.stack_folder("pcloud") / "cdk.tf.json").read_text())
    return project


def test_the_helm_values_are_the_origins_but_for_the_listed_differences(example, public_charts):
    def values(address, defaults=None):
        text = example.stack["resource"]["helm_release"][address]["values"][0]
        return merged(read_documents(public_charts / defaults)[0] if defaults else {}, json.loads(text))

    claim = released(example.stack, "volume_dns-zone-manager_data")["PersistentVolumeClaim/data"]
    size, (mode,) = claim["spec"]["resources"]["requests"]["storage"], claim["spec"]["accessModes"]
    releases = {
        "volume": {"name": claim["metadata"]["name"], "size": size, "accessMode": mode},
        "dns-zone-controller": values("release_dns-zone-manager_dns-zone-controller"),
        "coredns": values("release_dns-zone-manager_coredns", "coredns-1.46.2.values.yaml"),
        "nginx": values("release_ingress-public_ingress-public", "ingress-nginx-4.15.1.values.yaml"),
    }
    service = example.stack["resource"]["kubernetes_service_v1"]["service_ingress-public_ingress-public"]["spec"]
    ports = {each["name"]: each["node_port"] for each in service["port"]}
    streams = {each["protocol"].lower(): {"53": each["node_port"]} for each in service["port"] if each["port"] == 53}
    releases["nginx"]["controller"]["service"] |= {"type": service["type"], "nodePorts": ports | streams}
    ours = dict(leaf for name, each in releases.items() for leaf in leaves(each, name))
    theirs = helm_values(cue_fields(origin("dns-zone-manager.cue.diff")))
    theirs |= helm_values(cue_fields(origin("ingress-public.cue.diff"), GAPS))
    assert len(theirs) > 90

    differing = {path for path, value in theirs.items() if ours.get(path, "unset") != value}
    assert {next((key for key in DIFFERENCES if path.startswith(key)), path) for path in differing} == {*DIFFERENCES}
    plugins = {each["name"]: each for each in releases["coredns"]["servers"][0]["plugins"]}
    assert plugins.keys() == {"log", "health", "ready", "errors", "auto", "reload", "forward"}
    assert plugins["health"]["configBlock"] == theirs["coredns.servers.0.plugins.1.configBlock"]
    assert releases["nginx"]["tcp"] == releases["nginx"]["udp"] == {"53": "dns-zone-manager/coredns:53"}


def test_its_rollout_of_one_replica_gets_a_warning(example):
    assert any("lets every pod be down" in warning for warning in example.warnings)


def properties(text, section):
    """The names under a CRD's spec or status, in a file that has lost its indentation."""
    after = text.partition(f"{section}:\ndescription")[2].partition("status:\n")[0]
    return set(re.findall(r"(?m)^(\w+):$", after)) - {
        "properties",
        "items",
        "additionalProperties",
        "enum",
        "required",
        "subresources",
    }


def test_the_headscale_crd_has_every_name_and_field_of_the_origins(example):
    text = re.sub(r"(?m)^\+ ?", "", origin("headscale-controller.diff").partition("{{ end }}")[0])
    objects = [
        each
        for name in example.stack["resource"]["helm_release"]
        if "crd" in name or "user" in name
        for each in released(example.stack, name).values()
    ]
    crd, user = (
        next(each for each in objects if each["kind"] == kind) for kind in ("CustomResourceDefinition", "HeadscaleUser")
    )
    (version,) = crd["spec"]["versions"]
    for key, value in {**crd["spec"]["names"], "group": crd["spec"]["group"], "scope": crd["spec"]["scope"]}.items():
        assert re.search(rf"(?m)^{key}: (.*)", text.partition("spec:")[2])[1] == value
    assert f"- name: {version['name']}\n" in text
    assert version["subresources"] == {"status": {}}
    for section, count in (("spec", 5), ("status", 1)):
        ours = {
            path.rpartition(".")[2]
            for path, _ in leaves(version["schema"]["openAPIV3Schema"]["properties"][section], "")
        }
        assert len(properties(text, section) & ours) == len(properties(text, section)) == count
    assert user["spec"]["preAuthKey"].items() >= {"enabled": True, "secretName": "ingress-key"}.items()


def test_the_pod_has_every_field_of_the_providers_block(example):
    fields = re.findall(r'(?m)^"(\w+)": \{', origin("pod_dns_config.go.txt"))
    config = released(example.stack, "release_apps_app")["Deployment/app"]["spec"]["template"]["spec"]["dnsConfig"]
    options = [{"name": "ndots", "value": "2"}, {"name": "edns0"}]
    assert sorted(config.pop("options"), key=str, reverse=True) == options
    assert config == {"nameservers": ["192.0.2.53"], "searches": ["example.test"]}
    assert sorted(fields) == sorted([*config, "option", *options[0]])


def test_the_generator_has_every_field_of_the_origins_crd(example):
    text = origin("configmapgenerator-crd.txt")
    (name,) = (name for name in example.stack["resource"]["helm_release"] if "settings" in name)
    (resource,) = released(example.stack, name).values()
    group, version = resource["apiVersion"].split("/")
    assert all(
        line in text.splitlines() for line in (f"group: {group}", f"- name: {version}", f"kind: {resource['kind']}")
    )
    # The apiVersion of a reference is optional, and Flux has moved on from the one of that time.
    assert {*resource["spec"], *resource["spec"]["sourceRef"]} == properties(text, "spec") - {"apiVersion"}
