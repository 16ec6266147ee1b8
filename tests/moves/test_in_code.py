"""What a refactor synthesizes to, and what the review of the code alone says about it."""

import itertools
import json

import pytest
from cdktf import TerraformResource, TerraformStack, TerraformVariable

from constructs_lib import Cluster, ClusterStack, CoreDns, DnssecKey, HelmRelease, IngressController, Workload
from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.deploy.routes import without_held_routes
from gatehouse.owners import Record, left_behind
from gatehouse.review.judge import judge
from gatehouse.review.model import Level
from gatehouse.review.sources.code import compare_apps
from tests.moves.edge import PASSWORD, all_in, arrivals, moves_between, synth, synth_at_random
from tests.review.plans import entry, lines, lines_of
from tests.support.project import Project, addresses, config_map, example_zone

STACKS = ["a", "b", "c"]
PLACEMENTS = 12
EACH_STACK_HAS_ITS_OWN = ("terraform_data.", "helm_release.namespace_", "helm_release.routes_", ".guard_")


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    def app(stacks=STACKS, places=None, seed=None, **settings):
        project = Project(tmp_path_factory.mktemp("moves"))
        assert project.offline
        if seed is None:
            synth(project, stacks, places or all_in("a"), offline=True, **settings)
        else:
            project.places = synth_at_random(project, stacks, seed, offline=True)
        project.folders = {id: project.stack_folder(id) for id in stacks}
        project.stacks = {id: json.loads((path / "cdk.tf.json").read_text()) for id, path in project.folders.items()}
        return project

    return app


@pytest.fixture(scope="module")
def refactors(app):
    return list(itertools.permutations([app(seed=seed) for seed in range(PLACEMENTS)], 2))


def review(old, new):
    return judge(compare_apps(old.folders, new.folders), "code")


def test_whatever_leaves_a_stack_is_forgotten_there_and_can_be_imported_where_it_arrives(refactors):
    moved = 0
    for (old, new), id in itertools.product(refactors, STACKS):
        forgotten = {block["from"] for block in new.stacks[id].get("removed", ()) if not block["lifecycle"]["destroy"]}
        imports = {block["to"] for block in new.stacks[id].get("import", ())}
        had, has = addresses(old.stacks[id]), addresses(new.stacks[id])
        assert not forgotten & has
        for address in (each for each in had ^ has if not any(part in each for part in EACH_STACK_HAS_ITS_OWN)):
            moved += 1
            assert (address in (forgotten if address in had else imports)) != (address in has and ".secret_" in address)
    assert moved > 1000


def test_the_review_of_any_refactor_names_each_move_and_nothing_else(refactors):
    for old, new in refactors:
        report = review(old, new)
        assert arrivals(report) == moves_between(old.places, new.places)
        for finding in (finding for stack in report.stacks for finding in stack.findings):
            needs_help = finding.text.startswith("Secret mv-apps/db moves here")
            assert finding.level is (Level.CHECK if needs_help else Level.ROUTINE), finding
            assert " moves " in finding.text or "(known at apply" in finding.sentence, finding


def test_an_edit_that_comes_with_a_move_is_still_reviewed(app):
    report = review(app(), app(places=all_in("b"), retain=False))
    assert [finding.text for finding in report.stacks[1].findings if finding.level is Level.CHECK][-1] == (
        "volume mv-apps/data (1Mi) is no longer retained: removing it will delete its data"
    )


def test_a_signed_zone_that_moves_keeps_its_key_and_one_that_loses_it_on_the_way_is_blocked(tmp_path):
    key = DnssecKey.from_file(write_key("example.test", tmp_path / "keys"))

    def folders(name, home, keys):
        def build(app):
            stacks = {id: ClusterStack(app, id, cluster=Cluster(context="prod")) for id in "ab"}
            CoreDns(stacks[home], "dns", namespace="dns", zones=[example_zone()], dnssec_keys=keys)

        (tmp_path / name).mkdir()
        project = Project(tmp_path / name)
        return {id: project.stack_folder(id) for id in project.synth(build)}

    before = folders("before", "a", [key])
    assert [
        line for line in lines_of(judge(compare_apps(before, folders("moved", "b", [key])), "code")) if "key" in line
    ] == []
    assert "is no longer signed" in judge(compare_apps(before, folders("unsigned", "b", [])), "code").blocked[0]


@pytest.mark.parametrize(
    ("edit", "blocked"),
    [
        ({"dns": {"id": "names"}}, ["the CoreDns mv-edge/dns is renamed to mv-edge/names"]),
        ({"public": {"id": "door"}}, ["the IngressController mv-edge/mv is renamed to mv-edge/door"]),
        ({"dns": {"id": "names", "name": "dns"}, "public": {"id": "door", "name": "mv"}}, []),
        (
            {"node_ports": [31402, 31401]},
            [
                "Service mv-edge/mv takes the node port 31401 from mv-edge/dns",
                "Service mv-edge/dns takes the node port 31402 from mv-edge/mv",
            ],
        ),
        ({"node_ports": [31409, 31402]}, []),
    ],
)
def test_the_review_blocks_what_a_deploy_would_refuse(app, edit, blocked):
    assert review(app(), app(**edit)).blocked == [f"a: {text}, which a deploy refuses" for text in blocked]


def test_an_earlier_stack_may_give_up_a_node_port_for_a_later_one(app):
    places = all_in("b", dns="a")
    assert review(app(places=places), app(places=places, node_ports=[31409, 31401])).blocked == []


def test_the_first_plans_of_several_stacks_need_no_cluster(app):
    project = app(["a", "b"], all_in("a", web="b"))
    project.env = PASSWORD
    for id in project.stacks:
        managed = (change for change in project.plan_json(id)["resource_changes"] if change["mode"] == "managed")
        assert {action for change in managed for action in change["change"]["actions"]} == {"create"}


def test_stacks_of_different_clusters_forget_nothing_for_each_other(project):
    def build(app):
        for id in ("east", "west"):
            stack = ClusterStack(app, id, cluster=Cluster(context=id))
            HelmRelease(stack, id, namespace="apps", objects=[config_map(id, {})])

    assert not any(stack.keys() & {"removed", "import"} for stack in project.synth(build).values())


def test_an_import_of_the_users_own_is_not_made_twice(project):
    def build(app):
        stack, _ = (ClusterStack(app, id, cluster=project.offline) for id in "ab")
        HelmRelease(stack, "x", namespace="apps", objects=[config_map("x", {})]).resource.import_from("apps/x")

    imports = project.synth(build)["a"]["import"]
    assert [block["id"] for block in imports if block["to"] == "helm_release.release_apps_x"] == ["apps/x"]


def test_a_route_with_a_token_ties_no_other_stack_to_its_state(project):
    def build(app):
        edge, apps = (ClusterStack(app, id, cluster=project.offline) for id in ("edge", "apps"))
        web = Workload(apps, "web", namespace="apps", image="busybox", port=8080)
        tls = TerraformVariable(apps, "tls", type="string", default="tls").string_value
        IngressController(edge, "public", namespace="edge").publish(web.service, host="a.example.test", tls=tls)

    edge = project.synth(build)["edge"]
    assert "terraform_remote_state" not in edge["data"]
    assert "The route of %s has a value that only its new stack knows" in json.dumps(edge["locals"])
    project.terraform("plan")


def test_a_stack_that_makes_its_own_cluster_still_plans_before_it_exists(project):
    def build(app):
        first, second = TerraformStack(app, "edge"), TerraformStack(app, "apps")
        made = TerraformResource(first, "cluster", terraform_resource_type="terraform_data")
        made.add_override("input", "kubeconfig")
        cluster = Cluster(kubeconfig=made.get_string_attribute("output"), context=made.get_string_attribute("id"))
        for stack in (first, second):
            cluster.attach(stack)
            name = stack.node.id
            HelmRelease(stack, name, namespace="apps", objects=[config_map(name, {})])

    (project.folder / "terraform.apps.tfstate").write_text("{}")
    assert project.synth(build)["edge"]["locals"]["gatehouse_records_in_plan"] == "${{}}"
    project.terraform("plan")


def test_a_secret_with_values_cannot_pass_for_an_owner_record():
    metadata = {"name": "gatehouse-owner-x", "namespace": "apps", "labels": {"gatehouse/helper": "owner"}}
    secret = {"metadata": [{**metadata, "annotations": {"gatehouse/stack": "edge"}}]}
    assert lines(entry("kubernetes_secret_v1.owner_x", None, secret)) == []
    assert (
        "apps/gatehouse-owner-x"
        in lines(entry("kubernetes_secret_v1.owner_x", None, {**secret, "data": {"a": "b"}}))[0]
    )


def record(name, stack, stacks, project="-"):
    return Record("apps", name, stack, frozenset(stacks.split()), project, {"helm_release.x": f"apps/{name}"})


@pytest.mark.parametrize(
    ("found", "removed"),
    [
        ([record("mine", "edge", "edge old"), record("left", "old", "edge old")], True),
        ([record("mine", "edge", "edge"), record("left", "old", "edge old")], True),
        ([record("mine", "edge", "edge"), record("left", "old", "old staging")], False),
        ([record("theirs", "edge", "edge old"), record("left", "old", "edge old")], False),
        ([record("left", "old", "edge old", project="other")], False),
    ],
)
def test_a_stack_counts_as_removed_only_if_it_was_part_of_this_app(found, removed):
    left = left_behind({"edge"}, [record("mine", "edge", "edge", project="acme")], found)
    assert [(stack.id, stack.resources) for stack in left] == [("old", ["apps/left"])] * removed


def test_a_stack_that_owns_what_the_app_declares_is_reported_and_so_is_a_component_that_no_stack_declares():
    (renamed,) = left_behind({"new"}, [record("web", "new", "new")], [record("web", "old", "old")])
    assert renamed.sentence == "the stack is not in the code, but still owns apps/web"
    (forgotten,) = left_behind({"a", "b"}, [], [record("web", "a", "a b")])
    assert (forgotten.in_code, forgotten.sentence) == (True, "the code no longer has apps/web")
    assert left_behind({"a"}, [], [record("web", "a", "a")]) == []


def routes_release(own, copies):
    def values(names):
        spec = {name: {"rules": [{"http": {"paths": [{"backend": {"service": {"name": name}}}]}}]} for name in names}
        return json.dumps({"objects": {f"Ingress/{name}": json.dumps({"spec": spec[name]}) for name in names}})

    return {"values": [values(own), values(copies)]}


def test_a_failed_app_keeps_a_route_that_was_only_a_copy():
    change = {"before": routes_release([], ["web"]), "after": routes_release(["web", "api"], [])}
    kept = without_held_routes(change, lambda _, name: name == "web")
    assert json.loads(kept)["objects"].keys() == {"Ingress/web", "Ingress/api"}


def test_a_release_that_a_failed_move_imported_is_reviewed_as_an_update():
    def values(text):
        return json.dumps({"files": {}, "objects": {"ConfigMap/x": json.dumps(config_map("x", {"a": text}))}})

    names = {"name": "x", "namespace": "apps"}
    before = {**names, "chart": "gatehouse-objects", "values": None, "metadata": {"values": values("1")}}
    after = {**names, "chart": "./assets/objects-chart", "values": [values("2")], "set_wo_revision": 1}
    assert lines(entry("helm_release.release_apps_x", before, after))[0] == "apps/x: ConfigMap a 1 -> 2"
