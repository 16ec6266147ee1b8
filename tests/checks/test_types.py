"""Whatever a user passes to a public function, it works or raises ConfigError."""

import inspect
import itertools
import shutil
from datetime import timedelta
from pathlib import Path

import dns.name
import pytest
from cdktf import App, TerraformStack
from dns.rdatatype import RdataType

import constructs_lib as lib
from constructs_lib.dns.zones.dnssec import write_key
from tests.contract.catalog import CHART, WIDGETS
from tests.support import reference
from tests.support.project import ROOT, commit_all, example_zone, refused

WRONG = [None, 7, 1.5, True, "", b"bytes", object(), [None], {7: None}]
# These take dnspython's objects or the parser's, and are called by the library.
NOT_FOR_USERS = {"Corefile", "DnssecKey", "DnssecKey.signed", "Record", "Zone.extended", "ConfigError", "ServedRoute"}
CALLS = {name: function for name, function in reference.public_callables() if name not in NOT_FOR_USERS}
ids = (f"id{number}" for number in itertools.count())


class World:
    """A good value for every required argument, and a good object for every method."""

    def __init__(self, folder):
        self.app, self.cluster = App(outdir=str(folder / "out")), lib.Cluster(context="none")
        self.stack = lib.ClusterStack(self.app, "edge", cluster=self.cluster)
        self.secret, self.zone = lib.SecretRef("a", "b"), example_zone()
        self.service = lib.ServiceRef("web", "apps", [80])
        shutil.copytree(CHART, folder / "chart")
        (folder / "Corefile").write_text("a.test {\n whoami\n}\n")
        (folder / "policy").write_text("{}")
        self.files = {
            "Zone": ROOT / "stacks/zones/example.test.zone",
            "Corefile": folder / "Corefile",
            "HeadscalePolicy": folder / "policy",
            "DnssecKey": write_key("example.test", folder),
            "CustomResourceDefinition": WIDGETS,
            "Chart": folder / "chart",
        }
        self.folder, self.commit = folder, commit_all(folder / "chart")

    def make(self, name):
        return CALLS[name](**self.arguments(name))

    def owner(self, name):
        kind = name.partition(".")[0]
        from_file = {"Corefile": "Corefile.from_file"}
        return self.make(from_file.get(kind, kind))

    def arguments(self, name):
        kind = name.partition(".")[0]
        generator = {
            "apiVersion": "kurtis.dev.br/v1beta1",
            "kind": "ConfigMapGenerator",
            "metadata": {"name": "a", "namespace": "a"},
        }
        good = {
            "scope": lambda: self.app if kind == "ClusterStack" else self.stack,
            "id": lambda: next(ids),
            "stack": lambda: TerraformStack(App(outdir=str(self.folder / "other")), "plain"),
            "cluster": lambda: self.cluster,
            "definitions": lambda: [
                lib.CustomResourceDefinition.from_file(self.stack, next(ids), WIDGETS)._definitions[0].manifest
            ],
            "definition": lambda: self.make("CustomResourceDefinition"),
            "controller": lambda: self.make("HeadscaleController"),
            "resource": lambda: {**generator, "spec": {"sourceRef": {"kind": "Bucket", "name": "a"}}},
            "name": lambda: (
                dns.name.from_text("a.example.test")
                if name in ("Zone.has", "Zone.data_at", "Zone.cut_above")
                else next(ids)
            ),
            **({"server": lambda: self.make("Headscale")} if kind == "SubnetRouter" else {}),
            **({"issuer": lambda: lib.Issuer("a"), "hosts": lambda: ["a.test"]} if kind == "Certificate" else {}),
            "email": lambda: "ops@example.test",
            "path": lambda: self.files[kind],
            "user_name": lambda: next(ids),
        }
        plain = {
            **dict.fromkeys(("address", "source"), self.folder / "chart"),
            **dict.fromkeys(("client_secret", "password"), self.secret),
            **dict.fromkeys(("host", "origin", "domain"), "example.test"),
            **dict.fromkeys(("url", "issuer", "server"), "https://example.test"),
            **dict.fromkeys(("env", "values", "pod_spec", "blocks"), {}),  # noqa: RUF024
            **dict.fromkeys(("port", "replicas"), 80),
            "base": self.zone,
            "check": print,
            "kind": "Bucket" if kind == "SourceRef" else RdataType.A,
            "network": "192.0.2.0/24",
            "policy": lib.Spf(),
            "ports": [80],
            "ref": self.commit,
            "reference": "oci://example.test/a" if kind == "Chart" else "a",
            "service": self.service,
            "size": "1Gi",
            "source_ref": lib.SourceRef("Bucket", "a"),
            "type": "A",
            "value": "192.0.2.1",
            "version": "1.2.3",
            "zones": [self.zone],
        }
        more = {
            "BasicAuth": {"users": self.secret},
            "Caa": {"issuers": ["ca.example"]},
            "CoreDns": {"zones": [self.zone]},
            "Cors": {"origins": ["*"]},
            "Credentials": {"host": "https://192.0.2.1:6443", "token": "a"},
            "CustomResource": {"spec": {"text": "a", "size": 1}},
            "Dmarc": {"policy": "none"},
            "DnsZoneManager.add_writer": {"image": "a"},
            "ExternalDns": {"domains": ["example.test"]},
            "Gateway": {"http_listener": "web", "redirect_namespace": "apps"},
            "Gateway.redirect": {"to": "https://a.test"},
            "Headscale": {"base_domain": "ts.test"},
            "Headscale.private_ingress": {"address": "10.96.0.80"},
            "HeadscaleController": {"api_key": self.secret},
            "HelmRelease": {"objects": []},
            "HelmRelease.service": {"name": "a", "port": 80},
            "IngressController.expose": {"port": 2222},
            "IngressController.redirect": {"to": "https://a.test"},
            "PreAuthKey": {"expires_after": timedelta(days=1)},
            "RateLimit": {"per_second": 1},
            "Secret": {"keys": ["apps"]},
            "Split": {"weights": [(self.service, 1), (lib.ServiceRef("canary", "apps", [80]), 1)]},
            "SubnetRouter": {"routes": ["10.0.0.0/24"]},
        }
        required = (each.name for each in parameters(name) if each.default is each.empty)
        return {key: good[key]() if key in good else plain.get(key, "apps") for key in required} | more.get(name, {})


def parameters(name):
    return [
        each for each in reference.parameters(CALLS[name]) if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return World(tmp_path)


@pytest.mark.parametrize("name", [name for name in CALLS if parameters(name)])
def test_a_value_of_the_wrong_type_never_gives_a_traceback(world, name):
    is_method = "self" in inspect.signature(CALLS[name]).parameters
    call = getattr(world.owner(name), name.partition(".")[2]) if is_method else CALLS[name]
    if name not in ("PodDnsConfig.attach", "ServiceRef.from_resource"):  # their good values need the provider package
        call(**world.arguments(name))
    crashes, good = [], world.arguments(name)
    for parameter, value in itertools.product(parameters(name), WRONG):
        try:
            call(**{**good, **{key: next(ids) for key in good.keys() & {"id", "user_name"}}, parameter.name: value})
        except lib.ConfigError:
            pass
        except Exception as error:
            crashes.append(f"{parameter.name}={value!r}: {error!r}")
    assert crashes == []
    try:
        lib.synthesize(world.stack)
    except lib.ConfigError as error:  # which is expected where two calls claim one name
        print(error)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: lib.Volume(None, "a", name="a", namespace="a", size="1Gi"), "a: scope is None; pass the stack"),
        (lambda s: lib.Volume(s, None, name="a", namespace="a", size="1Gi"), "edge: id is None"),
        (lambda s: lib.Secret(s, "a", namespace="a", keys=["k"], type=None), "edge/a: type is None; pass a string"),
        (lambda s: lib.Zone.from_file(None, origin="a.test"), "Zone.from_file: path is None; pass a string or a path"),
        (lambda s: lib.Chart.folder(None), "Chart.folder: path is None"),
        (lambda s: lib.Cluster(context="a", image_mirror=7), "Cluster: image_mirror is 7; pass a string"),
        (lambda s: lib.PodDnsConfig.from_kubernetes(None), "pod_spec is None; pass a dict"),
        (lambda s: lib.ReverseZone.from_file(Path("a"), origin="a.test"), "use Zone.from_file"),
        (lambda s: lib.PortAllocator(frozen="no"), "PortAllocator: frozen is 'no'; use True or False"),
        (lambda s: lib.PodDnsConfig().resolv_conf(cluster_dns=b"10.0.0.1"), "cluster_dns is bytes; pass a string"),
        (lambda s: lib.CustomResourceDefinition.from_file(s, "a", None), "path is None; pass a string or a path"),
        (lambda s: lib.Workload(s, "a", namespace="a", image="a", env=7), "env is an int; pass a dict"),
        (lambda s: lib.Workload(s, "a", namespace="a", image="a", depends_on=s), "write depends_on=[...]"),
    ],
)
def test_a_wrong_type_is_named_with_its_fix(project, call, message):
    with refused(message):
        project.synth_stack(call)


def test_a_string_in_the_wrong_place_is_not_quoted(project):
    with pytest.raises(lib.ConfigError, match="oidc is a str; pass an Oidc") as refusal:
        project.synth_stack(lambda s: lib.Headscale(s, "vpn", namespace="a", host="a.test", oidc="hunter2"))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("kind", "arguments", "other"),
    [
        (lib.CoreDns, {"forward": ["192.0.2.1"], "values": {}}, "values are for a chart"),
        (lib.Workload, {"replicas": -1}, "replicas is -1"),
        (lib.IngressController, {"replicas": 0}, "replicas is 0"),
        (lib.Headscale, {"host": "a.test", "base_domain": "b.test", "pod_spec": {"a": 1}}, "pod_spec cannot set 'a'"),
        (lib.HeadscaleController, {"server": "nowhere"}, "server must be a Headscale"),
    ],
)
@pytest.mark.parametrize("image", ["Not An Image", 7])
def test_a_bad_image_hides_no_other_mistake(project, kind, arguments, other, image):
    with refused("image", other):
        project.synth_stack(lambda stack: kind(stack, "x", namespace="apps", image=image, **arguments))


@pytest.mark.parametrize(
    ("field", "fix"),
    [
        ("resources", "resources="),
        ("nodeSelecter", "did you mean nodeSelector?"),
        ("colour", "it is not a PodSpec field"),
    ],
)
def test_a_refused_field_of_pod_spec_is_told_which_mistake_it_is(project, field, fix):
    with refused(f"pod_spec cannot set '{field}'; ", fix):
        project.synth_stack(lambda stack: lib.Workload(stack, "x", namespace="apps", image="a", pod_spec={field: []}))


@pytest.mark.parametrize("memory", ["129e6", "129E6", "1.29e+8", "129M"])
def test_a_quantity_may_have_an_exponent(memory):
    assert lib.Resources(memory=memory, memory_limit="129000000").to_kubernetes()["requests"]["memory"] == memory
    with refused("above memory_limit"):
        lib.Resources(memory=memory, memory_limit="128999999")
