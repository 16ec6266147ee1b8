"""The command itself: its input, its exit codes, and the form of the program that it prints."""

import ast
import copy
import json
import random
import sys

import pytest

from constructs_lib import ConfigError, CoreDns
from gatehouse.importing.cluster import CLUSTER
from gatehouse.importing.documents import Place, parse, unlisted
from gatehouse.importing.options import Options
from gatehouse.importing.sources import imported
from tests.importing.ingresses import ingress, run_import, stream
from tests.importing.test_guards_kept import SEEDS, random_ingresses
from tests.importing.test_ingresses import GUARDS, ISSUER, WHOLE, config_map, service, values
from tests.support.project import ROOT, example_zone, released, run

PLAIN = '''"""Written by `gatehouse import`. Call `add_imported` with your stack."""

from constructs import Construct
from constructs_lib import IngressController, ServiceRef


def add_imported(stack: Construct) -> None:
    # The input does not say how clients reach the old controller, so this has node ports.
    edge = IngressController(stack, "edge", namespace="edge")

    web = ServiceRef("web", "apps", [80])

    # Ingress apps/web
    edge.publish(web, host="a.example.test")
    edge.publish(web, host="a.example.test", path="/api")
'''
ODD = [
    '"); run()  #',
    "a\nrun()",
    "a\rrun()",
    "a\\",
    "'''\"\"\"",
    "a # type: ignore",
    "\u2028\u202e\x00\x1b[2J",
    "漢字",
    "fmt: off",
]


def gatehouse(*arguments, **options):
    return run(sys.executable, "-m", "gatehouse", "import", *arguments, cwd=ROOT, **options)


def test_a_list_on_standard_input_imports_with_no_node():
    listed = {"kind": "List", "items": [service("web"), ingress("web", "/", "/api", limit_rps="0")]}
    result = gatehouse("-", input=json.dumps(listed), env={"JSII_NODE": "/no/node", "PYTHONPROFILEIMPORTTIME": "1"})
    assert result.stdout == PLAIN
    assert "Imported 1 Ingress.\nSkipped 1 Service" in result.stderr
    assert "jsii" not in result.stderr


def test_what_is_left_over_has_its_line_and_the_exit_code_3(tmp_path):
    (file := tmp_path / "a.yaml").write_text(json.dumps(ingress(denylist_source_range="10.0.0.0/8"), indent=1))
    result = gatehouse(file, expect=3)
    assert f"{file}:8: Ingress apps/web: denylist-source-range has no argument" in result.stderr
    assert "# Ingress apps/web\n    # TODO: denylist-source-range" in result.stdout


def test_wrong_usage_is_2_and_bad_input_is_1():
    assert "name a file" in gatehouse(expect=2).stderr
    result = gatehouse("-", "missing.yaml", input="kind: Ingress\nspec:\n  {{- if .Values.a }}\n", expect=1)
    assert (result.stdout, "helm template" in result.stderr, "missing.yaml" in result.stderr) == ("", True, True)


def test_a_cluster_is_only_read_and_never_for_a_secret(live, namespace):
    manifest = ingress(namespace=namespace, host="imported.test", port="http")
    manifest["spec"]["ingressClassName"] = "old-nginx"
    web = {"apiVersion": "v1", **service("web", namespace, ports=[{"name": "http", "port": 8080}])}
    live.kubectl("create", "namespace", namespace)
    live.kubectl("apply", "-f", "-", input=stream(manifest, web))
    environment = {"KUBECONFIG": str(live.embedded.kubeconfig)}
    result = gatehouse("--from-cluster", "--class=old-nginx", env=environment, expect=None)
    # Another test may have left an ingress-nginx in this cluster, which puts the controller's settings in doubt.
    assert result.returncode == (3 if "its settings" in result.stdout else 0), result.output
    assert f'ServiceRef("web", "{namespace}", [ServicePort(8080, name="http")])' in result.stdout
    assert "Secret" not in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: [", "in.yaml:1: this is not YAML"),
        ("kind: Ingress\nspec:\n  rules: {}", "in.yaml:3: Ingress default/: spec.rules is not a list"),
        ("a:\n\tb: c", "in.yaml:2: this is not YAML; indent it with spaces"),
        ("```yaml\na: b\n```", "remove the lines of backticks"),
        ("a: *b", "in.yaml:1: this alias has no anchor"),
        ("[" * 1000, "nested deeper"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)), "aliases repeat"),
        (json.dumps(ingress(others={"a": "${TfToken[TOKEN.1]}"})), "CDKTF token"),
    ],
)
def test_bad_input_is_refused_with_its_place(text, message):
    with pytest.raises(ConfigError, match=message):
        run_import(text)


def test_yaml_is_read_as_kubernetes_reads_it():
    (document,) = parse(b'\xef\xbb\xbfa: &a {x: off, 80: "no"}\r\nb: {<<: *a, x: 1, x: 010}\r\n---\r\n# only\r\n', "f")
    assert document.value == {"a": {"x": False, "80": "no"}, "b": {"x": 8, "80": "no"}}


def odd_manifests():
    for number, text in enumerate(ODD):
        snippet = f"more_set_headers {json.dumps('X-A: ' + text)}; {text};"
        others = {text: text, "a.test/b": text, "a.test/long": f"{text}\n" * 60}
        manifest = ingress(
            f"a{number}",
            "/",
            text,
            host=f"h{number}.test",
            configuration_snippet=snippet,
            others=others,
            **{text: text},
        )
        manifest["metadata"]["name"] = text
        yield manifest
    yield {"controller": {text: text for text in ODD} | {"nodeSelector": {text: text for text in ODD}}}


def test_text_from_a_manifest_stays_text():
    result = run_import(*odd_manifests())
    called = {ast.unparse(node.func) for node in ast.walk(ast.parse(result.text)) if isinstance(node, ast.Call)}
    assert called == {"IngressController", "RouteDefaults", "ServiceRef", "edge.publish"}
    assert {route["annotations"]["a.test/b"] for route in result.routes} == set(ODD)
    assert result.controller["pod_spec"] == {"nodeSelector": {text: text for text in ODD}}
    assert all(line.isprintable() for line in (result.text + result.summary).split("\n"))
    assert ast.parse(result.text, type_comments=True).type_ignores == []


def test_the_program_is_formatted_and_passes_ruff_and_mypy(tmp_path):
    cases = [*(each for each, _ in WHOLE.values()), *(ingress(**each) for each in GUARDS.values())]
    pair = [ingress("a", tls="a", others={**ISSUER, "cert-manager.io/duration": "90h"}), ingress("b", canary="true")]
    many = [
        json.loads(json.dumps(each).replace("a.example", f"h{n}-{k}{'x' * k}").replace('"web"', f'"web{n}-{k}"'))
        for n, each in enumerate(cases)
        for k in (0, 13, 26)
    ]
    seeded = [each for seed in range(30) for each in random_ingresses(seed, f"d{seed}.test")]
    removed = [ingress(f"r{n}", f"/{n}", configuration_snippet='more_set_headers "X-Long-Name: b";') for n in range(2)]
    inputs = [[*many, *pair, *removed, values(), {"udp": {"53": "a/b:53"}}], seeded, list(odd_manifests()), [values()]]
    for number, manifests in enumerate(inputs):
        (tmp_path / f"imported_{number}.py").write_text(run_import(*manifests).text, encoding="utf-8")
    config = f"--config={ROOT / 'pyproject.toml'}"
    run("ruff", "format", "--diff", config, tmp_path, cwd=tmp_path)
    run("ruff", "check", "--ignore=E501", config, tmp_path, cwd=tmp_path)  # a manifest's text may be of any length
    run(sys.executable, "-m", "mypy", *tmp_path.glob("*.py"), cwd=ROOT)


def test_a_value_of_any_wrong_type_gets_a_message_and_no_traceback():
    def places(value):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            yield from places(member) if isinstance(member, dict | list) else ()

    settings = {"controller": {"service": {"annotations": {"a": "b"}}, "tolerations": [{}], "replicaCount": 1}}
    around = [
        service("web", ports=[{"name": "a", "port": 80}]),
        settings,
        config_map("tcp-services", {"1": "apps/web:a"}),
    ]
    cases = [each for each, _ in WHOLE.values()] + [ingress(**each) for each in GUARDS.values()]
    outcomes = set()
    for seed in range(SEEDS * 2):
        chance = random.Random(seed)
        manifests = copy.deepcopy([chance.choice(cases), *around])
        holder, key = chance.choice([place for each in manifests for place in places(each)])
        holder[key] = chance.choice(
            [None, True, -1, 10**30, 1.5, "", [], [[]], {}, {"a": None}, "*", "/(", "http://[", *ODD]
        )
        try:
            outcomes.add(bool(run_import(*manifests).leftovers))
        except ConfigError as error:
            outcomes.add(str(error).partition(":")[0])
    assert outcomes == {False, True, "in.yaml"}


def test_a_file_in_latin_1_names_the_cause():
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        parse("kind: Ingress # café\n".encode("latin-1"), "in.yaml")


def test_a_class_leaves_the_servers_of_a_cluster_alone_but_not_those_of_a_file():
    dns = {"kind": "ConfigMap", "metadata": {"name": "coredns"}, "data": {"Corefile": ". {\n forward . 192.0.2.1\n}"}}
    in_cluster, in_file = (list(unlisted([dns, ingress()], place)) for place in (CLUSTER, Place("cluster", 1)))
    one_class = Options(classes=("nginx",))
    program, skipped = imported(in_cluster, one_class)
    assert ("CoreDns" in program.text(), [each.name for each in skipped]) == (False, ["coredns"])
    assert "CoreDns" in imported(in_cluster, Options())[0].text()
    assert "CoreDns" in imported(in_file, one_class)[0].text()


def test_a_server_that_gatehouse_deployed_is_not_imported_from_the_cluster(project):
    stack = project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", zones=[example_zone()]))
    objects = list(unlisted([*released(stack, "release_dns_dns").values()], CLUSTER))
    assert any(each.get("data", "Corefile") for each in objects)
    program, skipped = imported(objects, Options())
    assert (list(program.leftovers), skipped) == ([], objects)
