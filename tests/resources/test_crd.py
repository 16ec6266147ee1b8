import json

import pytest
from cdktf import TerraformVariable
from hypothesis import strategies as st

from constructs_lib import CustomResource, CustomResourceDefinition
from constructs_lib.checks import yaml_file
from constructs_lib.resources.crd_definition import Definition, namespaced_definition
from constructs_lib.resources.crd_schema import mistakes
from tests.contract.catalog import WIDGETS
from tests.kube.test_escaping import examples
from tests.support.project import addresses, refused, released

TEXT = WIDGETS.read_text()
WHEELS = TEXT.replace("idget", "heel").replace("Namespaced", "Cluster")


def load(project, content, **options):
    (project.folder / "crd.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return project.synth_stack(lambda stack: CustomResourceDefinition.from_file(stack, "crd", "crd.yaml", **options))


def widget(stack, **arguments):
    crd = CustomResourceDefinition.from_file(stack, "crd", WIDGETS)
    return CustomResource(stack, "w", definition=crd, namespace="apps", **arguments)


@pytest.mark.parametrize(
    "content",
    ["\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.encode("utf-16"), f"---\n---\n{TEXT}---\n", "json", "list"],
    ids=["BOM", "CRLF", "UTF-16", "empty documents", "JSON", "List"],
)
def test_a_file_as_it_is_saved_or_exported_installs_the_same(project, content):
    (document,) = yaml_file.read_documents(WIDGETS)
    document["metadata"] |= {"resourceVersion": "7", "annotations": {"meta.helm.sh/release-name": "old"}}
    forms = {"json": json.dumps(document, indent="\t"), "list": json.dumps({"kind": "List", "items": [document]})}
    assert load(project, forms.get(content, content)) == load(project, TEXT)


def test_each_crd_has_an_address_of_its_own_and_other_kinds_are_named(project):
    stack = load(project, f"{TEXT}{WHEELS}---\nkind: Deployment\n")
    assert {address for address in addresses(stack) if ".crd" in address} == {
        "helm_release.crd_default_widgets_example_test",
        "helm_release.crd_default_wheels_example_test",
    }
    (item,) = released(stack, "crd_default_widgets_example_test").values()
    assert item.keys() == {"apiVersion", "kind", "metadata", "spec"}
    assert "preserveUnknownFields" not in item["spec"]
    assert project.warnings == ["crd.yaml also has Deployment, which is left out; use a HelmRelease for that"]
    assert "helm_release" not in load(project, TEXT, install=False)["resource"]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no CustomResourceDefinition, but nothing"),
        ("{{ if .Values.installCRDs }}\n" + TEXT, "if it is a Helm template, render it first"),
        (TEXT.replace("  scope:", "\tscope:"), "crd.yaml:12: this is not YAML"),
        (TEXT.replace("k8s.io/v1", "k8s.io/v1beta1"), "apiVersion is 'apiextensions.k8s.io/v1beta1'; use one of"),
        (TEXT.partition("  versions:")[0], "spec.versions is missing"),
        (TEXT.replace("storage: false", "storage: true"), "exactly one version"),
        (TEXT.replace("name: widgets", "name: widget"), "must be named widgets.example.test"),
        (TEXT.replace("type: boolean", "type: bool"), "wrong at properties.spec.properties.enabled.type"),
        (TEXT + TEXT, "is there twice"),
        (BOMB, "more than 1,000,000 values"),
        ("&a [*a]", "nested deeper"),
        ("- " * 5000, "nested deeper"),
        ("#" * (yaml_file.MAX_BYTES + 1), "larger than 8 MiB"),
    ],
    ids=lambda value: value[:20] if len(value) < 60 else "file",
)
def test_a_bad_file_is_refused_with_its_cause(project, content, message):
    with refused("crd.yaml", message):
        load(project, content)


def test_a_schema_may_have_what_the_api_server_takes_and_nothing_else(project):
    def build(stack, field):
        definition = namespaced_definition("a.test", "v1", "Thing", spec=field, status={"type": "object"})
        crd = CustomResourceDefinition(stack, "crd", definitions=[definition])
        return CustomResource(stack, "x", definition=crd, namespace="apps", spec={"step": 0.3})

    step = {"type": "number", "multipleOf": 0.1, "description": None}
    project.synth_stack(lambda stack: build(stack, {"type": "object", "required": [], "properties": {"step": step}}))
    assert project.built.kind == "Thing"
    for field in ({"$ref": "#/x"}, {"type": "array", "items": [{}]}):
        with refused("wrong at properties.spec", "one schema here"):
            project.synth_stack(lambda stack, field=field: build(stack, field))


def test_every_mistake_is_named_with_its_path_and_the_nearest_right_name(project):
    spec = {"szie": 1, "mode": "onn", "enabled": "yes", "month": "MAY\n", "parts": [{"name": "a"}, {"name": "a"}, {}]}
    with refused(
        "edge/w: spec.szie is not a field, and the API server would drop it; did you mean size?",
        "spec.size is required",
        "spec.mode is 'onn'; did you mean 'on'?",
        "spec.enabled is 'yes'; use True or False",
        "spec.month is 'MAY\\n'; it must match",
        "spec.parts[1] has the same name as spec.parts[0]",
        "spec.parts[2].name is required",
    ):
        project.synth_stack(lambda stack: widget(stack, spec=spec))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"spec": None}, "spec is required"),
        ({"kind": "Widgte"}, "did you mean Widget?"),
        ({"version": "v2"}, "Widget is served as v1beta1, v1"),
        ({"fields": {"status": {}}}, "only a controller can write"),
        ({"fields": {"metadata": {}}}, "fields has metadata, which cannot be set there; use"),
        ({"labels": {"a": 1}}, "write it as a string"),
        ({"spec": {"size": {1}}}, "spec.size is a set"),
    ],
)
def test_a_bad_argument_is_refused(project, arguments, message):
    with refused("edge/w: ", message):
        project.synth_stack(lambda stack: widget(stack, **{"spec": {"size": 1}, **arguments}))


def test_tokens_pass_and_a_deprecated_version_gets_a_warning(project):
    def build(stack):
        late = TerraformVariable(stack, "late")
        widget(stack, spec={"size": late.number_value, "mode": late.string_value, "tags": late.list_value})

    project.synth_stack(build)
    assert project.warnings == []
    project.synth_stack(lambda stack: widget(stack, version="v1beta1", fields={"anything": 1}))
    assert project.warnings == ["Widget v1beta1 is deprecated; pass another version="]


def test_our_verdicts_are_the_api_servers(live, project):
    (published,) = yaml_file.read_documents(WIDGETS)
    published = json.loads(json.dumps(published).replace("example.test", "verdicts.test"))
    project.deploy(lambda stack: CustomResourceDefinition(stack, "crd", definitions=[published]), live.cluster)
    schema = Definition.read(published).version(None)["schema"]["openAPIV3Schema"]

    scalars = st.sampled_from([None, True, 0, 1, 1.0, 0.5, "", "a", "on", "=", "2001-01-01", "MAY", "may\n", "june!"])
    small = st.dictionaries(st.sampled_from(["name", "size", "other"]), st.sampled_from(["a", 1, None]), max_size=2)
    values = scalars | small | st.lists(st.sampled_from(["a", "b", "c", 1, None]) | small, max_size=3)
    keys = st.sampled_from([*schema["properties"]["spec"]["properties"], "other"])
    specs = [{"size": 1, key: value} for key, value in examples(st.tuples(keys, values), 1500)]

    def item(number, spec):
        return {"apiVersion": "verdicts.test/v1", "kind": "Widget", "metadata": {"name": f"w{number}"}, "spec": spec}

    text = "\n".join(json.dumps(item(*pair)) for pair in enumerate(specs))
    dry_run = ("create", "-f", "-", "--dry-run=server", "--validate=strict", "-o", "name")
    accepted = {line.rpartition("/w")[2] for line in live.kubectl(*dry_run, input=text, expect=1).stdout.split()}
    assert 100 < len(accepted) < len(specs) - 100
    assert [s for n, s in enumerate(specs) if (str(n) in accepted) == bool(mistakes(schema, {"spec": s}))] == []


def test_a_crd_and_its_resources_deploy_at_once_and_nothing_deletes_the_crd(live, project, namespace):
    (project.folder / "crds.yaml").write_text((TEXT + WHEELS).replace("example.test", "life.test"))

    def deploy(id, install=True):
        def build(stack):
            crds = CustomResourceDefinition.from_file(stack, id, "crds.yaml", install=install)
            for kind in ("Widget", "Wheel"):
                CustomResource(
                    stack, kind, name="ours", definition=crds, kind=kind, namespace=namespace, spec={"size": 2}
                )

        project.deploy(build, live.cluster)
        project.assert_no_changes()

    def names():
        return sorted(item["metadata"]["name"] for item in live.every(namespace, "widgets.life.test,wheels.life.test"))

    deploy("crds")
    theirs = {"apiVersion": "life.test/v1", "kind": "Widget", "metadata": {"name": "theirs"}, "spec": {"size": 1}}
    live.kubectl("create", "-n", namespace, "-f", "-", input=json.dumps(theirs))
    deploy("crds", install=False)
    assert names() == ["ours", "ours", "theirs"]
    deploy("renamed")
    project.destroy()
    assert names() == ["theirs"]


def test_published_crds_install_and_take_their_resources(live, project, namespace, public_crds):
    def build(stack):
        classes, alerts = (CustomResourceDefinition.from_file(stack, f.stem, f) for f in sorted(public_crds.iterdir()))
        CustomResource(stack, "class", definition=classes, namespace=namespace, spec={"controllerName": "a.test/b"})
        route = {"receiver": "r", "matchers": [{"name": "a", "matchType": "=", "value": "b"}]}
        mute = [{"name": "m", "timeIntervals": [{"months": ["January:march"]}]}]
        spec = {"route": route, "receivers": [{"name": "r"}], "muteTimeIntervals": mute}
        CustomResource(stack, "alerts", definition=alerts, namespace=namespace, spec=spec)

    project.deploy(build, live.cluster)
    assert live.get(namespace, "gatewayclass", "class")["spec"] == {"controllerName": "a.test/b"}
    assert live.get(namespace, "alertmanagerconfig", "alerts")["spec"]["route"]["matchers"][0]["matchType"] == "="
    project.assert_no_changes()
