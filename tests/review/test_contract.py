"""The review knows Gatehouse's own objects from the contract, and does not take a user's objects for them."""

import json
import random
from collections import Counter

import pytest

from constructs_lib import Chart, CoreDns, Corefile, Headscale, HelmRelease, Image, Resources, Workload
from constructs_lib.contract import HELPER_LABEL
from constructs_lib.kube.merging import merged
from constructs_lib.pods.deployment import container, drain_hook
from gatehouse.review import judge, rest
from gatehouse.review.between_stacks import changes_of
from gatehouse.review.objects import items_of
from gatehouse.review.sources.code import compared
from gatehouse.review.sources.plan import read_plan
from tests.contract.catalog import CHART, build_all
from tests.review.plans import k8s, lines, lines_of, manifest, plan, release, two_synths
from tests.review.test_meaning import CASES
from tests.support.project import config_map

SECONDARY = "secondary {\n        transfer from 192.0.2.9\n    }"
CORP = "corp.test {\n    import copy\n}\n"
WITH_SNIPPET = f"(copy) {{\n    {SECONDARY}\n}}\n{CORP}other.test {{\n    whoami\n}}\n"
WRITTEN_OUT = f"corp.test {{\n    {SECONDARY}\n}}\nother.test {{\n    whoami\n}}\n"


def reviewed(tmp_path, build, old, new):
    return judge.judge([two_synths(tmp_path, lambda s: build(s, old), lambda s: build(s, new))], "code")


def corefiles(old, new):
    return lines(manifest(*(k8s("ConfigMap", data={"Corefile": text}) for text in (old, new))))


@pytest.mark.parametrize("official", [False, True])
@pytest.mark.parametrize("deleted", [CORP, "    import copy\n"])
def test_a_zone_that_comes_from_a_snippet_cannot_be_removed_unnoticed(tmp_path, deleted, official):
    def build(stack, text):
        (tmp_path / "Corefile").write_text(text)
        chart = CoreDns.OFFICIAL_CHART if official else None
        CoreDns(stack, "dns", namespace="dns", corefile=Corefile.from_file(tmp_path / "Corefile"), chart=chart)

    report = reviewed(tmp_path, build, WITH_SNIPPET, WITH_SNIPPET.replace(deleted, ""))
    assert report.blocked == ["edge: zone corp.test is removed from the Corefile of dns/dns"]
    assert "zoneFiles" not in str(lines_of(report))


def test_writing_a_snippet_out_is_no_change_in_either_direction():
    assert corefiles(WITH_SNIPPET, WRITTEN_OUT) == corefiles(WRITTEN_OUT, WITH_SNIPPET) == []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("192.0.2.9", "192.0.2.8", "apps/x: for zone corp.test, secondary { transfer from 192.0.2.9 } -> {"),
        ("whoami", "whoami\n    import /etc/more", "apps/x: for zone other.test, import none -> /etc/more"),
        ("other.test {", "import /etc/more\nother.test {", "apps/x: for the server, import none -> /etc/more"),
        ("whoami", "own {\n a {\n b\n }\n }", "apps/x: for zone other.test, own none -> { a { b } }"),
        ("whoami\n}", "whoami", "CHECK apps/x: its Corefile changes, and cannot be read as a Corefile"),
    ],
)
def test_every_part_of_a_corefile_is_compared(old, new, said):
    assert any(line.startswith(said) for line in corefiles(WITH_SNIPPET, WITH_SNIPPET.replace(old, new)))


@pytest.mark.parametrize("labels", [{}, {HELPER_LABEL: "drain"}])
@pytest.mark.parametrize("name", ["node-drain", "until-done"])
def test_a_users_privileged_hook_shows_beside_another_change(tmp_path, name, labels):
    container = {"name": "main", "image": "kubectl:1", "securityContext": {"privileged": True}}
    metadata = {"annotations": {"helm.sh/hook": "post-upgrade"}, "labels": labels}
    hook = k8s("Pod", name, metadata=metadata, spec={"containers": [container]})

    def build(stack, pods):
        HelmRelease(stack, "ops", namespace="apps", objects=[config_map("a", {"pods": str(len(pods))}), *pods])

    found = lines_of(reviewed(tmp_path, build, [], [hook]))
    assert any(line.startswith(f"CHECK apps/{name}: ") and "privileged none -> true" in line for line in found)


@pytest.mark.parametrize("labels", [{}, {HELPER_LABEL: "drain"}, {HELPER_LABEL: "wait"}])
@pytest.mark.parametrize(
    "unlike_ours",
    [
        {"metadata": {"annotations": {"helm.sh/hook": ""}}},
        {"spec": {"serviceAccountName": "admin"}},
        {"spec": {"volumes": [{"name": "keys", "secret": {"secretName": "keys"}}]}},
        {"main": {"command": ["kubectl", "drain"]}},
        {"main": {"securityContext": {"privileged": True, "allowPrivilegeEscalation": True}}},
    ],
)
def test_a_new_image_shows_in_a_pod_that_only_resembles_a_helper(labels, unlike_ours):
    def values(number):
        ours = drain_hook("node", container("main", Image.parse(f"kubectl:{number}"), Resources()), {})
        ours["metadata"]["labels"] = labels
        changed = merged({**ours, "main": ours["spec"]["containers"][0]}, unlike_ours)
        changed["spec"]["containers"] = [changed.pop("main")]
        objects = [config_map("a", {"a": str(number)}), changed]
        return {"files": {}, "objects": {each["kind"]: json.dumps(each) for each in objects}}

    assert any("node-drain: image kubectl:1 -> kubectl:2" in line for line in lines(release(values(1), values(2))))


def test_a_users_plain_hook_shows_too():
    hook = k8s("Pod", "node-drain", metadata={"annotations": {"helm.sh/hook": "post-upgrade"}})
    sides = [[config_map("a", {"a": "1"})], [config_map("a", {"a": "2"}), hook]]
    sides[1][1]["spec"] = {"containers": [{"name": "main", "image": "kubectl:1"}]}
    values = ({"files": {}, "objects": {each["kind"]: json.dumps(each) for each in side}} for side in sides)
    assert "apps/node-drain: starts 1 pod of kubectl:1" in lines(release(*values))


@pytest.mark.parametrize(
    ("image", "blocked"),
    [("headscale-ui", False), ("goodieshq/headscale-admin", False), ("my-headscale", False), ("a/headscale", True)],
)
def test_only_headscale_itself_must_go_through_every_minor_version(tmp_path, image, blocked):
    def build(stack, tag):
        Workload(stack, "headscale", namespace="apps", image=f"{image}:{tag}")
        HelmRelease(stack, "chart", namespace="apps", chart=chart, values={"image": {"repository": image, "tag": tag}})

    chart = Chart.folder(CHART)
    assert len(reviewed(tmp_path, build, "0.25.0", "0.28.0").blocked) == 2 * blocked


def test_our_own_server_is_headscale_whatever_its_image_is_called(tmp_path):
    def build(stack, tag):
        Headscale(stack, "vpn", namespace="a", host="a.test", base_domain="b.test", image=f"own/headscale-fips:{tag}")

    assert "lowers headscale's version" in reviewed(tmp_path, build, "0.29.2", "0.29.1").blocked[0]


def test_every_helper_has_the_label_and_no_selector_or_pod_template_has_it(project):
    project.synth_stack(lambda stack: build_all(stack, "apps"))
    resources = compared("edge", None, project.stack_folder()).resources
    found = [item for resource in resources for item in items_of(resource, resource.after)]
    labels = {item.key: item.body.get("metadata", {}).get("labels", {}).get(HELPER_LABEL) for item in found}
    assert {(kind, label) for (kind, _, _), label in labels.items() if label or kind == "Pod"} == {
        ("Pod", "drain"),
        *((kind, "wait") for kind in ("Pod", "ConfigMap", "ServiceAccount", "Role", "RoleBinding")),
        ("Secret", "guard"),
        ("Secret", "owner"),
        ("Ingress", "probe"),
        ("Service", "probe"),
    }
    assert [item.key for item in found if HELPER_LABEL in json.dumps(item.body.get("spec"))] == []


@pytest.mark.parametrize("name", CASES)
def test_the_order_of_the_readers_changes_no_finding_and_none_edits_an_object(name):
    def findings(readers):
        changes = changes_of([read_plan("edge", plan(*CASES[name][0]), "plan")], "plan")[0][1]
        objects = json.dumps([(each.before, each.after, each.old, each.new) for each in changes.all])
        found = [finding for reader in (*readers, rest) for finding in reader.read(changes)]
        assert json.dumps([(each.before, each.after, each.old, each.new) for each in changes.all]) == objects
        return Counter(found)

    orders = (judge.READERS[::-1], random.Random(name).sample(judge.READERS, len(judge.READERS)))
    assert [findings(order) for order in orders] == [findings(judge.READERS)] * 2
