"""Corefiles with which CoreDNS starts, and then lacks answers."""

from dns.rcode import NOERROR

from constructs_lib import CoreDns, Corefile
from constructs_lib.dns.corefile import silent
from constructs_lib.dns.corefile.syntax import Parser, split_words
from tests.support.coredns import binary, free_port, running
from tests.support.live import ask
from tests.support.project import refused

NAS = "192.0.2.4 nas.example.test"
REACHES_THE_LAST = {
    f"hosts {{\n{NAS}\n}}": False,
    f"hosts {{\n{NAS}\nfallthrough\n}}": True,
    f"hosts /dev/null example.test {{\n{NAS}\n}}": True,
    f"hosts {{\n{NAS}\nfallthrough other.test\n}}": True,
    "file ZONE": False,
    "file ZONE example.test": True,
    "template IN ANY {\nrcode NXDOMAIN\n}": False,
    "template IN ANY {\nmatch ^nas\nrcode NXDOMAIN\nfallthrough\n}": True,
    "template IN AAAA {\nrcode NXDOMAIN\n}": True,
}


def test_a_plugin_gets_a_warning_just_if_the_real_server_passes_it_no_query(tmp_path):
    (tmp_path / "db").write_text("@ 60 SOA ns h 1 2 3 4 5\n")
    ports = set()
    while len(ports) < len(REACHES_THE_LAST):
        ports.add(free_port())
    blocks = {
        port: f".:{port} {{\nbind 127.0.0.1\nwhoami\n{plugin.replace('ZONE', str(tmp_path / 'db'))}\n}}\n"
        for port, plugin in zip(ports, REACHES_THE_LAST, strict=True)
    }
    quiet = [not any(silent.unreached(Parser(list(split_words(text, "")), {}).blocks)) for text in blocks.values()]
    (tmp_path / "Corefile").write_text("".join(blocks.values()))
    with running([binary(), "-conf", tmp_path / "Corefile"], tmp_path / "log", min(ports), ()):
        replies = [ask(port, "www.other.test") for port in blocks]
    reached = [reply.rcode() == NOERROR and bool(reply.additional) for reply in replies]
    assert quiet == reached == list(REACHES_THE_LAST.values())


def server(stack, folder, name, hosts, **more):
    (folder / name).write_text(f".:53 {{\n    {hosts}\n    forward . 192.0.2.53\n}}\n")
    CoreDns(stack, name, namespace="dns", corefile=Corefile.from_file(folder / name), **more)


def test_a_hosts_plugin_needs_its_file_and_fallthrough(project):
    from_file = "hosts /etc/coredns/NodeHosts {\nfallthrough\n}"
    with refused("lacking:2 reads /etc/coredns/NodeHosts, which the pod does not have; give the names to hosts="):
        project.synth_stack(lambda stack: server(stack, project.folder, "lacking", from_file))
    mounting = {
        "volumes": [{"name": "names", "configMap": {"name": "names"}}],
        "containers": [{"volumeMounts": [{"name": "names", "mountPath": "/etc/names"}]}],
    }

    def build(stack):
        server(stack, project.folder, "closed", f"hosts {{\n{NAS}\n}}")
        server(stack, project.folder, "inline", f"hosts custom.hosts {{\n{NAS}\nfallthrough\n}}")
        server(stack, project.folder, "mounted", from_file.replace("coredns", "names"), pod_spec=mounting)
        server(stack, project.folder, "built", from_file, image="own/dns:1")

    project.synth_stack(build)
    closed, inline = project.warnings
    assert "closed:2: hosts takes every query, except for PTR records, so none reaches forward; add `fallth" in closed
    assert "inline:2 reads /custom.hosts, which the pod does not have" in inline
