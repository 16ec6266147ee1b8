"""Importing the config.yaml of a headscale server."""

import json
import re

import pytest
from ruamel.yaml import YAML

from constructs_lib.headscale.backup.copier import archive
from constructs_lib.headscale.config_keys import OURS, flattened
from gatehouse.importing.headscale.source import _UNSET
from tests.importing.configs import config_map, run_import, synthesized
from tests.support.project import ROOT, refused, released, run

PASSWORD = "correct-horse"
OLD = f"""server_url: https://vpn.example.test:8443
listen_addr: 0.0.0.0:8080
private_key_path: /data/private.key
noise:
  private_key_path: /data/noise.key
ip_prefixes: [100.70.0.0/16]
derp:
  server: {{enabled: true, region_id: 900, stun_listen_addr: "0.0.0.0:3479"}}
ephemeral_node_inactivity_timeout: 10m
node_update_check_interval: 10s
db_type: postgres
db_host: db.example.test
db_port: "5433"
db_name: tailnet
db_user: headscale
db_pass: {PASSWORD}
log_level: warn
acl_policy_path: /etc/headscale/acl.hujson
dns_config:
  nameservers: [192.0.2.53]
  restricted_nameservers: {{corp.test: [192.0.2.54]}}
  domains: [corp.test]
  extra_records: [{{name: wiki.corp.test, type: A, value: 100.70.0.9}}]
  magic_dns: true
  base_domain: ts.example.test
oidc:
  issuer: https://id.example.test
  client_id: 123456789012345678
  client_secret: {PASSWORD}
  allowed_groups: [vpn]
  strip_email_domain: true
cli: {{api_key: {PASSWORD}}}
"""
NEW = """server_url: https://vpn.example.test
noise: {private_key_path: /data/noise.key}
prefixes: {v4: 100.64.0.0/10, v6: "fd7a:115c:a1e0::/48"}
derp: {urls: ["https://controlplane.tailscale.com/derpmap/default"], auto_update_enabled: true}
database: {type: sqlite, sqlite: {path: /data/db}}
node: {ephemeral: {inactivity_timeout: 30m0s}}
dns: {base_domain: ts.example.test}
"""


def new_with(line):
    """Adds a line, and empties the one that had its key, so that the new line's number is always the same."""
    return re.sub(rf"(?m)^{line.partition(':')[0]}:.*", "", NEW) + f"{line}\n"


def imported(project, text, **files):
    result = run_import(project, {"config.yaml": text, **files}, "config.yaml")
    assert PASSWORD not in result.stdout + result.said
    return result


def rendered(project, result):
    files = released(synthesized(project, result), "release_default_vpn")["ConfigMap/vpn"]["data"]
    return dict(flattened(json.loads(files["config.json"]))), files


def test_a_server_with_the_usual_settings_is_one_line(project):
    result = imported(project, NEW)
    call = 'Headscale(stack, "vpn", namespace="default", host="vpn.example.test", base_domain="ts.example.test")'
    assert (result.exit_code, result.code.endswith(call)) == (3, True)
    assert "/data/db as db.sqlite, /data/noise.key as noise_private.key" in result.said
    assert "minor version" not in result.said


def test_an_old_file_keeps_its_meaning_and_its_defaults(project):
    result = imported(project, OLD, **{"acl.hujson": '{"acls": []}'})
    keys, files = rendered(project, result)
    expected = {
        "server_url": "https://vpn.example.test:8443",
        "database.type": "postgres",
        "database.postgres.host": "db.example.test",
        "database.postgres.port": 5433,
        "database.postgres.name": "tailnet",
        "database.postgres.ssl": "disable",
        "prefixes.v4": "100.70.0.0/16",
        "prefixes.v6": None,
        "derp.urls": [],
        "derp.server.region_id": 900,
        "derp.server.stun_listen_addr": ":3479",
        "dns.nameservers.global": ["192.0.2.53"],
        "dns.nameservers.split": {"corp.test": ["192.0.2.54"]},
        "dns.search_domains": ["corp.test"],
        "dns.override_local_dns": True,
        "log.level": "warn",
        "node.ephemeral.inactivity_timeout": "10m",
        "node.expiry": "180d",
        "oidc.client_id": "123456789012345678",
        "oidc.allowed_groups": ["vpn"],
        "oidc.pkce.enabled": False,
    }
    assert {key: keys.get(key) for key in expected} == expected
    assert {"acls": []} in map(json.loads, files.values())
    assert any("100.70.0.9" in each for each in files.values())
    for said in ("0.16 or older", "give it a copy", "/data/private.key as derp_server_private.key", "empty account"):
        assert said in result.said
    assert set(re.findall(r"TF_VAR_(\w+)", result.said)) == set(project.stacks["edge"]["variable"])


@pytest.mark.parametrize(
    ("more", "said", "refusal"),
    [
        ("policy: {path: /etc/headscale/other.json}", "other.json was not found", "cannot read other.json"),
        ("acl_policy_path: acl.yaml", "no longer reads a policy in YAML", "cannot read acl.hujson"),
        ("policy: {path: old.json}", "synth refuses the policy: old.json:1", "old.json:1"),
        ("dns: {base_domain: example.test}", "is in base_domain example.test", "is in base_domain"),
        ("prefixes: {v4: 10.1.0.0/16}", "clients work only in", "clients work only in"),
        (f"server_url: https://me:{PASSWORD}@a.test", "no path or password", "host is ''"),
        (f"database: {{type: postgres, postgres: {{host: 'db password={PASSWORD}'}}}}", "host must be", "host must be"),
        (f"oidc: {{issuer: 'https://me:{PASSWORD}@a.test', client_id: a}}", "issuer must be", "issuer must be"),
        (f"derp: {{urls: ['https://me:{PASSWORD}@a.test']}}", "has a login in it", "has no relay"),
        ("database: {type: postgres, postgres: {host: localhost, name: a, user: a}}", "that the pod reaches", None),
        ("policy: {mode: database}", "without that data allows everything", None),
        ("policy: {mode: database}\nrandomize_client_port: true", "randomizeClientPort", None),
        ("tls_letsencrypt_hostname: vpn.example.test", "no longer ends TLS itself", None),
        ("metrics_listen_addr: 0.0.0.0:9090", "metrics have no login", None),
        ("grpc_allow_insecure: true", "gRPC port is not published", None),
        ("ip_prefixes: [100.65.0.0/16]", "the prefix 100.65.0.0/16 is left out", None),
        ("db_type: postgres", "database.type has another value", None),
        (f"db_passwd: {PASSWORD}", "config.yaml:8: headscale: db_passwd is left out", None),
        ("dns: {magic_dns: false, extra_records: [{name: a.test, type: TXT, value: a}]}", "record a.test", None),
        ("dns: {magic_dns: false, extra_records_path: /etc/records.json}", "/etc/records.json are left out", None),
    ],
)
def test_what_is_not_carried_over_is_said_and_what_would_be_unsafe_is_refused(project, more, said, refusal):
    result = imported(project, new_with(more), **{"old.json": '{"groups": {"group:a": ["ann"]}}'})
    assert (result.exit_code, said in result.said) == (3, True)
    if refusal:
        with refused(refusal):
            synthesized(project, result)
    else:
        assert rendered(project, result)


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("dns: {magic_dns: perhaps}", "config.yaml:8: dns.magic_dns is of the wrong type; write true or false"),
        (f"oidc: {PASSWORD}", "config.yaml:8: oidc is a section"),
        ("database: {type: mysql}", "write sqlite or postgres"),
        ("log: {level: '${TfToken[TOKEN.1]}'}", "one of its own references"),
    ],
)
def test_a_malformed_file_is_an_error_with_its_place(project, more, said):
    result = imported(project, new_with(more))
    assert (result.exit_code, said in result.said) == (1, True)


def test_a_file_in_a_config_map_is_found(project):
    result = run_import(project, {"map.json": config_map({"config.yaml": NEW}, "headscale", "hs")})
    assert 'Headscale(stack, "vpn", namespace="hs"' in result.code


def test_every_setting_of_headscales_example_arrives(project, public_headscale):
    text = (public_headscale / "config-v0.29.2.yaml").read_text()
    keys, _ = rendered(project, imported(project, text))
    lost = {
        key
        for key, value in flattened(YAML(typ="safe").load(text))
        if value and key not in OURS and keys.get(key, _UNSET.get(key)) != value and "derp.server." not in key
    }
    assert lost == {"grpc_listen_addr"}


def test_the_manuals_steps_pack_a_copy_that_restore_takes(tmp_path):
    page = (ROOT / "docs/import-dns-headscale.md").read_text()
    for name in ("db.sqlite", "noise_private.key"):
        (tmp_path / name).write_text(name)
    run("sh", "-ec", re.findall(r"(?s)```sh\n(files=.*?)gatehouse restore", page)[0], cwd=tmp_path)
    manifest = archive.check(tmp_path / "old.tar.gz")
    archive.check_fit(manifest, "SQLite", "headscale/headscale:0.29.8")
    assert manifest.sha256.keys() == {"db.sqlite", "noise_private.key"}
