"""Importing Corefiles and zone files."""

import json
import os
import random
import re
import sys
from contextlib import ExitStack

import pytest

from constructs_lib import Zone
from constructs_lib.contract import COREDNS_FOLDER
from constructs_lib.dns.server import answers
from gatehouse.importing.coredns import server
from gatehouse.importing.documents import Place, unlisted
from gatehouse.importing.options import Options
from gatehouse.importing.sources import imported
from tests.importing.configs import config_map, run_import, synthesized
from tests.support.coredns import binary, free_port, running
from tests.support.live import ask
from tests.support.project import refused, released, run

ZONE = "$TTL 60\n@ SOA ns1 hostmaster 7 2h 1h 2w 5m\n@ NS ns1\nns1 A 192.0.2.53\nwww 30 A 192.0.2.1\nweb CNAME www\n"
SECRET = "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0"
KUBEADM = """.:53 {
    errors
    health {
       lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
       pods insecure
       fallthrough in-addr.arpa ip6.arpa
       ttl 30
    }
    prometheus :9153
    forward . /etc/resolv.conf
    cache 30
    loop
    reload
}
"""


def corefile(project, text, **more):
    return run_import(project, {"map.json": config_map({"Corefile": text, **more})})


def served(project, result):
    return released(synthesized(project, result), "release_dns_dns")["ConfigMap/dns"]["data"]


def test_what_means_the_same_becomes_an_argument(project):
    text = KUBEADM.replace(
        "    loop\n",
        "hosts {\n192.0.2.4 nas.lan\nfallthrough\n}\nrewrite name api.lan api.apps.svc.cluster.local\n"
        "rewrite name suffix .old.test .example.test answer auto\n",
    )
    text += "corp.test {\nforward . dns://10.0.0.2\ncache 30\n}\n"
    text += "example.test {\nfile /etc/coredns/db\ntransfer {\nto 192.0.2.54\n}\n}\n"
    result = corefile(project, text.replace(".example.test answer", ".new.test answer"), db=ZONE)
    assert result.exit_code == 0
    assert (
        'zones=[example_test], cluster_dns=True, forward=["/etc/resolv.conf"], stub_domains={"corp.test": ["10.0.0.2"]}'
        ', hosts={"nas.lan": "192.0.2.4"}, rewrites={"api.lan": "api.apps.svc.cluster.local", "*.old.test": '
        '"*.new.test"}, secondaries=["192.0.2.54"], )'
    ) in result.code
    assert "www.example.test. 30 IN A 192.0.2.1" in served(project, result)["example.test.zone"]


def test_a_zone_that_gets_a_block_of_its_own_keeps_its_acl(project):
    result = corefile(project, ". {\nacl {\nblock net 192.0.2.0/24\n}\nfile db a.test\nforward . 10.0.0.2\n}", db=ZONE)
    assert served(project, result)["Corefile"].count("block net 192.0.2.0/24") == 2


def test_transfers_of_one_zone_do_not_open_another(project):
    result = corefile(project, "a.test {\nfile db\ntransfer {\nto 192.0.2.54\n}\n}\nb.test {\nfile db\n}", db=ZONE)
    first, second = served(project, result)["Corefile"].split("b.test.:1053")
    assert ("to 192.0.2.54" in first, "transfer" in second) == (True, False)


@pytest.mark.parametrize(
    ("plugin", "written"),
    [
        (f"transfer {{\nto 192.0.2.54\n}}\ntsig {{\nsecret k. {SECRET}\nrequire AXFR IXFR\n}}", "transfer_keys="),
        (f"tsig {{\nsecret k. {SECRET}\nrequire all\n}}", '"TSIG_1": dns_keys.ref("tsig-1")'),
        (f"tsig {{\nsecert k. {SECRET}\n}}", "secert k. {$TSIG_1}"),
        (f"route53 a.test.:Z1 {{\naws_access_key ID {SECRET}\n}}", "{$ROUTE53_2}"),
        (f"etcd {{\nendpoint https://root:{SECRET}@etcd.test\ncredentials root {SECRET}\n}}", "root {$ETCD_2}"),
    ],
)
def test_a_secret_becomes_a_key_of_a_secret(project, plugin, written):
    result = corefile(project, f"a.test {{\nfile db\n{plugin}\n}}", db=ZONE)
    assert (result.exit_code, SECRET in result.stdout + result.said) == (3, False)
    assert written in result.code
    assert set(re.findall(r"TF_VAR_(\w+)", result.said)) == set(synthesized(project, result)["variable"])


@pytest.mark.parametrize(
    ("text", "said", "refusal"),
    [
        (f"a.test {{\nredis {{\npassword {SECRET}\n}}\n}}", "settings of the plugin redis", "not a known plugin"),
        (f". {{\nforward . 10.0.0.2 {{\ntoken {SECRET}\n}}\n}}", "no option token", "not a known option"),
        ("a.test {\nfile /zones/other\n}", "/zones/other was not found", "no zone file"),
        ("a.test {\nfile db\ndnssec {\nkey file /keys/Ka.test.+013+1\n}\n}", "DNSSEC key", "Ka.test.+013+1.key"),
        ("a.test {\nview in {\nexpr true\n}\nfile db\n}\na.test {\nwhoami\n}", "2 server blocks", "dns.Corefile"),
        (". {\nforward . {$UP}\n}", "the variable UP", "set it in env="),
        ("a.test {\nfile db\n}\ntls://.:853 {\nwhoami\n}", "tls://.:853 is left out", None),
        ("a.test {\nfile db\nbind 10.0.0.1\n}", "`bind 10.0.0.1` is left out", None),
        ("a.test {\nfile db\nprometheus :9253\n}", "metrics move from :9253", None),
        (f"a.test {{\nfile db\non startup /bin/x {SECRET}\n}}", "the plugin on", None),
        ("sub.a.test {\nfile db a.test\nwhoami\n}", "the zone a.test. is left out", None),
        (". {\nhosts /etc/own/hosts\n}", "names in /etc/own/hosts are missing", None),
        (". {\nwhoami\nimport custom/*.override\n}", "no file was found for custom/*.override", None),
        (". {\nwhoami\n}", "db is left out, as no Corefile", None),
    ],
)
def test_what_is_not_carried_over_is_a_comment_and_a_line_of_the_summary(project, text, said, refusal):
    result = corefile(project, text, db=ZONE)
    assert (result.exit_code, SECRET in result.stdout + result.said) == (3, False)
    assert said in result.said
    assert said in result.code.replace(" # ", " ")
    if refusal:
        with refused(refusal):
            synthesized(project, result)
    else:
        assert served(project, result)


def test_a_clusters_server_gets_the_files_that_its_pod_mounts():
    main = KUBEADM.replace("    loop\n", "import /etc/coredns/custom/*.override\n") + "import custom/*.server\n"
    volumes = [
        {"name": "main", "configMap": {"name": "coredns"}},
        {"name": "custom", "configMap": {"name": "custom"}},
        {"name": "zone", "configMap": {"name": "zones", "items": [{"key": "a", "path": "a.db"}]}},
    ]
    folders = {"main": "/etc/coredns", "custom": "/etc/coredns/custom", "zone": "/zones"}
    container = {"volumeMounts": [{"name": name, "mountPath": path} for name, path in folders.items()]}
    pod = {"template": {"spec": {"containers": [container], "volumes": volumes}}}
    maps = [
        config_map({"Corefile": main}),
        config_map({"a.server": "a.test {\nfile /zones/a.db\n}"}, "custom"),
        config_map({"a": ZONE}, "zones"),
        config_map({"b.server": "b.test {\nwhoami\n}", "c.zone": ZONE}, "not-mounted"),
        config_map({"Corefile": ". {"}, namespace="broken"),
    ]
    objects = [*map(json.loads, maps), {"kind": "Deployment", "metadata": {"namespace": "dns"}, "spec": pod}]
    program, skipped = imported(list(unlisted(objects, Place("cluster"))), Options())
    assert "zones=[a_test], cluster_dns=True" in " ".join(program.text().split())
    assert "b.test" not in program.text()
    assert [each.text for each in program.leftovers] == [
        "this server is left out: Corefile:1: '{' is never closed; add '}' on a line of its own"
    ]
    assert "not-mounted" in [each.name for each in skipped]


def test_a_bare_corefile_finds_the_files_beside_it(project):
    files = {
        "dns/Corefile": "(common) {\nlog\n}\nimport *.conf\n",
        "dns/a.conf": "a.test:1053 {\nimport common\nfile /etc/coredns/db.a\n}\n",
        "dns/db.a": ZONE,
    }
    for named in (["dns/Corefile"], ["dns/db.a", "dns/a.conf", "dns/Corefile"]):
        result = run_import(project, files, *named)
        assert (result.exit_code, result.code.count("CoreDns(")) == (0, 1)
        assert 'Zone.from_file("dns/db.a", origin="a.test")' in result.code
    assert "listened on port 1053" in result.said
    assert synthesized(project, result)


def test_the_records_of_a_zone_are_the_same_after_an_import(project):
    text = ZONE + (
        f'@ TXT "a \\"quote\\" \\\\ \\255 \\010\'); import os #"\nlong TXT "{"x" * 255}" "y"\nempty TXT ""\n'
        '*.w MX 10 @\na\\.b\\032c CAA 0 issue "ca.test; a=b"\nu TYPE999 \\# 2 abcd\n$GENERATE 1-3 h$ A 192.0.2.$\n'
    )
    (project.folder / "zone").write_text(text)
    result = run_import(project, {}, "-", "--origin", "a.test", input=text)
    assert result.exit_code == 0
    exec(result.stdout.partition("\n    CoreDns(")[0] + "\n    return a_test", names := {})
    assert names["add_imported"](None).records == Zone.from_file(project.folder / "zone", origin="a.test").records


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ZONE + "bad A 1.2.3\n", "db.a.test:7: db.a.test: a line of a.test is left out"),
        (ZONE + 'x TXT "a=1" "b=2"\nbad A 1\n', "are joined into one"),
        (ZONE + "@ NSEC3PARAM 1 0 0 -\n", "first remove its DS record at the parent"),
        (ZONE.replace("@ NS ns1\n", ""), "had no NS record"),
        (ZONE + "$INCLUDE more\n", "$INCLUDE more is not among the files"),
    ],
)
def test_what_a_zone_loses_is_said_and_the_rest_synthesizes(project, text, said):
    result = run_import(project, {"db.a.test": text})
    assert (result.exit_code, said in result.said) == (3, True)
    assert synthesized(project, result)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("zone", ZONE, "pass --origin"),
        ("db.a.test", ZONE + "x CNAME www\0", "UTF-16 or binary"),
        ("Corefile", ". {\nwhoami\n", "Corefile:1: '{' is never closed"),
        ("Corefile", ". {\nwhoami\nimport acl.conf\n}", "Corefile:3: acl.conf is not among the files"),
        ("Corefile", '. {\nlog . "${TfToken[TOKEN.1]}"\n}', "one of its own references"),
        ("map.json", config_map({"Corefile": ". {\nforward .\n}"}), "in this ConfigMap, Corefile:2: forward has 1"),
    ],
)
def test_malformed_input_is_an_error_with_its_place(project, name, text, said):
    result = run_import(project, {name: text})
    assert (result.exit_code, result.stdout) == (1, "")
    assert said in result.said


def test_the_command_starts_no_node_and_writes_formatted_code(project):
    (project.folder / "map.json").write_text(config_map({"Corefile": f"{KUBEADM}a.test {{\nfile db\n}}", "db": ZONE}))
    (project.folder / "config.yaml").write_text("server_url: https://vpn.a.test\ndb_type: postgres\ndb_host: db\n")
    command = [sys.executable, "-X", "importtime", "-m", "gatehouse", "import", "map.json", "config.yaml"]
    result = run(*command, cwd=project.folder, expect=3)
    assert "jsii" not in result.stderr
    run(sys.executable, "-m", "ruff", "format", "--isolated", "--line-length=120", "--check", "-", input=result.stdout)


def test_the_importer_and_the_library_agree_on_what_answers():
    assert (server.NOT_ANSWERING, server.EVERY_BLOCK) == (answers._NOT_ANSWERING, answers.EVERY_BLOCK)


def test_other_peoples_files_synthesize_or_say_why_not(project, public_corefiles, public_zones):
    for file in (*public_corefiles.iterdir(), *public_zones.iterdir()):
        result = run_import(project, {}, file)
        if "synth refuses" in result.said:
            with pytest.raises(ValueError, match=r"env=|not a known plugin"):
                synthesized(project, result)
        else:
            assert synthesized(project, result)


def _random_corefile(choose, upstream):
    def some(*pieces):
        return "\n".join(each for each in pieces if choose.random() < 0.5)

    def forward():
        return f"forward . 127.0.0.1:{upstream}" + choose.choice(["", "", " {\nforce_tcp\n}"])

    def cache():
        return choose.choice(["", "cache", "cache 30", "cache 10"])

    acl = "acl {\nblock type TXT\n}"
    in_root = choose.random() < 0.6
    hosts = f"hosts {{\n192.0.2.4 nas.lan {some('x.a.test')}\n192.0.2.5 {choose.choice(['b.lan', 'h.corp.test'])}\n"
    root = some(
        acl,
        hosts + choose.choice(["fallthrough\n}", "ttl 5\nfallthrough\n}"]),
        f"rewrite name api.lan {choose.choice(['www.a.test', 'nas.lan', 'www.up.test'])}",
        "rewrite name suffix .old.test .up.test answer auto",
        'template IN A {\nmatch "^t[.]"\nanswer "{{ .Name }} 60 IN A 192.0.2.9"\nfallthrough\n}',
        "file db 2.0.192.in-addr.arpa",
    )
    text = f".:53 {{\n{root}\n{'file db a.test' * in_root}\n{forward()}\n{cache()}\n}}\n"
    text += "" if in_root else f"a.test:53 b.test:53 {{\nfile db\n{some(acl, cache())}\n}}\n"
    return text + some(f"corp.test:53 {{\n{forward()}\n{cache()}\n{some(acl)}\n}}\n")


@pytest.mark.parametrize("seed", range(int(os.environ.get("GATEHOUSE_COREFILE_SEEDS", "3"))))
def test_the_real_server_answers_as_it_did_before_the_import(project, seed):
    def start(name, files):
        folder, port = project.folder / name, free_port()
        folder.mkdir()
        text = re.sub(r"(?m)^    (health [^}]*\}|(ready|prometheus) .*)\n", "", files["Corefile"])
        text = re.sub(r":(10)?53 \{", f":53 {{\nbind 127.0.0.1\nroot {folder}", text).replace(":53 ", f":{port} ")
        for file, content in {**files, "Corefile": text.replace(COREDNS_FOLDER, str(folder))}.items():
            (folder / file).write_text(content)
        return servers.enter_context(running([binary(), "-conf", folder / "Corefile"], folder / "log", port, []))

    def answer(port, name, kind):
        reply = ask(port, name, kind)
        return reply.rcode(), sorted(f"{each.name} {data}" for each in reply.answer for data in each)

    with ExitStack() as servers:
        everything = '.:53 {\ntemplate IN A {\nanswer "{{ .Name }} 60 IN A 198.51.100.1"\n}\ntemplate ANY ANY\n}\n'
        text = _random_corefile(random.Random(seed), start("upstream", {"Corefile": everything}))
        result = corefile(project, text, db=ZONE)
        old, new = start("old", {"Corefile": text, "db": ZONE}), start("new", served(project, result))
        names = "www.a.test web.a.test x.a.test t.a.test www.b.test nas.lan b.lan h.corp.test t.lan x.old.test".split()
        names += [] if "no rewrite leads into" in result.said else ["api.lan"]
        questions = [(name, kind) for name in names for kind in ("A", "TXT")] + [("4.2.0.192.in-addr.arpa", "PTR")]
        assert {each: answer(new, *each) for each in questions} == {each: answer(old, *each) for each in questions}
        assert answer(new, "ns1.a.test", "A") == (0, ["ns1.a.test. 192.0.2.53"])


def test_a_zone_past_the_limit_is_refused(project, monkeypatch):
    monkeypatch.setattr("constructs_lib.dns.zones.zone_file.MAX_BYTES", 20)
    result = run_import(project, {"db.a.test": "$ORIGIN a.test.\n@ 60 SOA ns me 1 2 3 4 5\n"})
    assert (result.exit_code, "takes the zone past" in result.said) == (1, True)
