"""What a CoreDns answers beside its zones."""

import pytest
from dns.rcode import NXDOMAIN, REFUSED

from constructs_lib import ConfigMapGenerator, CoreDns, Corefile, RollingUpdate, Zone
from tests.contract.objects import check_released_objects
from tests.support.coredns import serving
from tests.support.live import answers, ask, eventually
from tests.support.project import example_zone, refused

COREFILE = """# Café: ${HOME} %{x} {{ .Values }} <no value>
(fixed) {
    template IN TXT {
        answer "{{ .Name }} 60 IN TXT \\"{$GREETING}\\""
        fallthrough
    }
}
own.test {
    import fixed
    file /etc/own/db
    health
}
"""


def zone_of(origin, **addresses):
    zone = Zone(origin, nameservers=["ns1"])
    for name, address in addresses.items():
        zone.add(name, "A", address)
    return zone


def test_cluster_names_stub_domains_hosts_rewrites_plugins_and_a_corefile(live, project, namespace):
    (project.folder / "Corefile").write_text(COREFILE)
    (project.folder / "db").write_text("$TTL 60\n@ SOA ns h 1 2 3 4 5\n@ NS ns\nwww A 192.0.2.5\n")

    def deploy(own):
        def build(stack):
            corp = CoreDns(
                stack, "corp", namespace=namespace, zones=[zone_of("corp.test", www="192.0.2.3")], replicas=1
            )
            files = ConfigMapGenerator(stack, "own", namespace=namespace, files=["db"])
            more = {
                "corefile": Corefile.from_file("Corefile"),
                "env": {"GREETING": "hello"},
                "volumes": {"/etc/own": files},
            }
            CoreDns(
                stack,
                "dns",
                namespace=namespace,
                replicas=1,
                zones=[example_zone(www="192.0.2.1")],
                cluster_dns=True,
                forward=["10.96.0.10"],
                stub_domains={"corp.test": [corp]},
                hosts={"nas.lan": ["192.0.2.4", "2001:db8::4"], "printer.corp.test": "192.0.2.6"},
                rewrites={"api.lan": "kubernetes.default.svc.cluster.local", "*.old.test": "*.example.test"},
                plugins={"closed.test": ["acl {\n block\n}", "whoami"]},
                **(more if own else {}),
            )

        project.deploy(build, live.cluster)
        return live.port(namespace, "dns")

    live.kubectl("create", "namespace", namespace)
    live.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    for own in (False, True):  # the second moves its pods to port 53
        port = deploy(own)
        for tcp in (False, True):
            assert answers(port, "kubernetes.default.svc.cluster.local", tcp=tcp) == ["10.96.0.1"]
        assert eventually(lambda port=port: answers(port, "www.corp.test")) == ["192.0.2.3"]
        assert answers(port, "printer.corp.test") == ["192.0.2.6"]
        assert answers(port, "nas.lan") + answers(port, "nas.lan", "AAAA") == ["192.0.2.4", "2001:db8::4"]
        for name, address in (("api.lan.", "10.96.0.1"), ("www.old.test.", "192.0.2.1")):
            assert [(str(each.name), str(each[0])) for each in ask(port, name).answer] == [(name, address)]
        assert ask(port, "a.closed.test").rcode() == REFUSED
        assert ask(port, "elsewhere.lan").rcode() == NXDOMAIN
    assert answers(port, "www.own.test") + answers(port, "a.own.test", "TXT") == ["192.0.2.5", '"hello"']
    assert live.get(namespace, "configmap", "dns")["data"]["Corefile"].endswith(COREFILE)
    check_released_objects(live, namespace)
    project.assert_no_changes()
    project.destroy()


def test_a_rewrite_onto_a_cname_or_into_a_child_zone_ends_at_the_address(project):
    zone = example_zone(web="192.0.2.1", **{"a.deep": "192.0.2.2"})
    for name, target in {"www": "hop", "hop": "web", "deep": "a.deep", "out": "db.lab"}.items():
        zone.add(name, "CNAME", target)
    zones = [zone, zone_of("lab.example.test", db="192.0.2.3")]
    rewrites = {"*.old.example": "*.example.test", "one.lan": "www.example.test"}

    def resolved(port, name):
        """Follows the chain inside one answer, as a stub resolver does."""
        return [data.address for data in ask(port, name).resolve_chaining().answer or ()]

    def build(stack):
        CoreDns(stack, "dns", namespace="dns", zones=zones, rewrites=rewrites)
        CoreDns(stack, "forwarder", namespace="dns", forward=["192.0.2.53"], rewrites=rewrites)

    stack = project.synth_stack(build)
    expected = {"web": 1, "www": 1, "WwW": 1, "deep": 2, "out": 3, "db.lab": 3}
    with (
        serving(stack, project.folder) as port,
        serving(stack, project.folder, "forwarder", upstream=port) as forwarder,
    ):
        for each in (port, forwarder):
            found = {host: resolved(each, f"{host}.old.example") for host in expected}
            assert found == {host: [f"192.0.2.{number}"] for host, number in expected.items()}
            assert resolved(each, "one.lan") == ["192.0.2.1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hosts": {"a.test {": "192.0.2.1"}}, "write a DNS name"),
        ({"hosts": {"a.test": "192.0.2.1\n}"}}, "give an IP address"),
        ({"hosts": {"a.test": []}}, "give an IP address"),
        ({"hosts": {"a.example.test": "192.0.2.1"}}, "add it to that as a record"),
        ({"rewrites": {"a.example.test": "b.test"}}, "as a CNAME record"),
        ({"rewrites": {"*.a.test": "b.test"}}, "both or neither"),
        ({"rewrites": {"a.test": "b.corp"}, "stub_domains": {"corp": ["192.0.2.1"]}}, "different upstreams"),
        ({"stub_domains": {"example.test": ["192.0.2.1"]}}, "in zones too"),
        ({"stub_domains": {"corp": "192.0.2.1"}}, "must be a list"),
        ({"stub_domains": {"corp": ["127.0.0.1:1053"]}}, "stub_domains['corp.']: 127.0.0.1:1053 is this server"),
        ({"stub_domains": {"local": ["192.0.2.1"]}, "cluster_dns": True}, "would take the queries for cluster.local"),
        ({"plugins": {"*": ["lgo"]}}, "plugins['*']: 'lgo' is not a known plugin"),
        ({"plugins": {"example.test": ["nsid other"]}}, "nsid only once"),
        ({"plugins": {".": ["log\nerrors"]}}, "one plugin in each string"),
        ({"plugins": {".": ["log\n}\nother.test {"]}}, "outside any server block"),
        ({"plugins": {".": ["forward . {$UP}"]}}, "reads the variable UP; set it in env="),
        ({"plugins": {".": ["forward . {$UP}"]}, "env": {"UP": "10.0.0"}}, "give an IP address"),
        ({"plugins": {"a.test": ["file db.a"]}}, "reads /db.a, which the pod does not have"),
        ({"secondaries": ["ns2.example.test"]}, "give an IP address"),
        ({"transfer_clients": ["192.0.2.0/24"]}, "needs secondaries="),
        ({"secondaries": ["192.0.2.7"], "transfer_clients": ["192.0.2.1/24"]}, "or a network"),
        ({"corefile": "Corefile"}, "pass a Corefile"),
        ({"corefile": "example.test {\n}"}, "Corefile:1: example.test. is already served"),
        ({"corefile": "a.test:5353 {\n}"}, "no server block on port 53"),
        ({"corefile": "import /etc/other.conf\n"}, "which the pod does not have"),
        ({"plugins": {"cluster.local": ["log"]}, "cluster_dns": True}, "a server block that answers nothing"),
        ({"plugins": {"*": ["forward . 192.0.2.1"]}}, "give that plugin to '.'"),
        ({"corefile": "a.test {\nbind 127.0.0.1\n}"}, "that its Service can reach"),
        ({"corefile": "a.test {\n}", "hosts": {"b.a.test": "192.0.2.1"}}, "put it there"),
        ({"corefile": "192.0.2.0/24 {\n}\n2.0.192.in-addr.arpa {\n}"}, "is already served"),
        ({"corefile": "a.test\nwhoami", "chart": CoreDns.OFFICIAL_CHART}, "needs its braces"),
        ({"values": {}}, "values are for a chart"),
    ],
)
def test_a_mistake_names_its_argument_and_fix(project, arguments, message):
    if "\n" in arguments.get("corefile", "") or "{" in arguments.get("corefile", ""):
        (project.folder / "Corefile").write_text(arguments["corefile"])
    with refused(message):
        if (project.folder / "Corefile").exists():
            arguments = {**arguments, "corefile": Corefile.from_file(project.folder / "Corefile")}
        project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", zones=[example_zone()], **arguments))


@pytest.mark.parametrize(("folder", "message"), [("/z", "has only db"), ("/etc/coredns", "mounts its own files")])
def test_a_file_must_be_in_the_generator_that_is_mounted(project, folder, message):
    def build(stack):
        files = ConfigMapGenerator(stack, "files", namespace="dns", literals=["db=x"])
        CoreDns(stack, "dns", namespace="dns", plugins={"a.test": [f"file {folder}/typo"]}, volumes={folder: files})

    with refused(message):
        project.synth_stack(build)


def test_a_plugin_of_another_build_needs_that_image(project, public_corefiles):
    corefile = Corefile.from_file(public_corefiles / "rewrite-external-plugin.Corefile")
    with refused("'nfd' is not a known plugin", "pass the image= of a build that has it"):
        project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", corefile=corefile))
    assert project.synth_stack(
        lambda stack: CoreDns(stack, "dns", namespace="dns", corefile=corefile, image="own/dns:1")
    )


def test_a_rollout_that_loses_queries_is_honoured_with_a_warning(project):
    settings = {"replicas": 1, "rolling_update": RollingUpdate(max_surge="25%", max_unavailable=1)}
    stack = project.synth_stack(lambda s: CoreDns(s, "dns", namespace="dns", zones=[example_zone()], **settings))
    assert r"\"maxUnavailable\":1}" in stack["resource"]["helm_release"]["release_dns_dns"]["values"][0]
    assert any("lets every pod be down" in warning for warning in project.warnings)
