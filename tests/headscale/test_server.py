import json
import re
from datetime import timedelta

import pytest
from ruamel.yaml import YAML

from constructs_lib import (
    ClusterStack,
    CoreDns,
    Derp,
    Headscale,
    HeadscaleController,
    HeadscalePolicy,
    IngressController,
    Oidc,
    Postgres,
    PreAuthKey,
    Secret,
    SecretRef,
    Volume,
    Workload,
)
from constructs_lib.headscale.config_keys import OURS, SETTABLE, flattened
from stacks.edge import EdgeStack
from stacks.environments import environment_named
from tests.support.project import ROOT, addresses, example_zone, refused, released, run

CRD = "helm_release.crd_default_headscaleusers_headscale_dodo_cloud"


def _vpn(stack, id="vpn", **arguments):
    return Headscale(
        stack, id, **{"namespace": "hs", "host": "vpn.example.test", "base_domain": "ts.example.test", **arguments}
    )


def _config(stack):
    return json.loads(released(stack, "release_hs_vpn")["ConfigMap/vpn"]["data"]["config.json"])


def _everything(stack, **arguments):
    secret = Secret(stack, "logins", namespace="hs", keys=["oidc", "db"])
    return _vpn(
        stack,
        host="VPN.example.test:8443",
        prefixes=["100.64.0.0/16"],
        nameservers=["192.0.2.53", "https://dns.nextdns.io/abc123"],
        split_dns={"corp.test": "10.0.0.53"},
        search_domains=["corp.test"],
        extra_records={"Wiki.corp.test": ["100.64.0.9", "fd7a:115c:a1e0::9"]},
        derp=Derp(embedded=True, urls=[], host_port=True),
        oidc=Oidc(issuer="https://id.test", client_id="hs", client_secret=secret.ref("oidc"), allowed_groups=["vpn"]),
        policy=HeadscalePolicy(acls=[]),
        config={"log": {"level": "warn"}, "Node.Expiry": "180d", "disable_check_updates": None},
        **{"database": Postgres(host="db.test", password=secret.ref("db")), **arguments},
    )


def test_every_argument_reaches_the_file_and_secrets_reach_only_the_pod(project):
    stack = project.synth_stack(_everything)
    config = dict(flattened(_config(stack)))
    assert (
        config.items()
        >= {
            "server_url": "https://vpn.example.test:8443",
            "prefixes.v4": "100.64.0.0/16",
            "dns.override_local_dns": True,
            "dns.nameservers.global": ["192.0.2.53", "https://dns.nextdns.io/abc123"],
            "dns.nameservers.split": {"corp.test": ["10.0.0.53"]},
            "derp.server.stun_listen_addr": ":3478",
            "oidc.allowed_groups": ["vpn"],
            "database.postgres.ssl": "require",
            "metrics_listen_addr": "127.0.0.1:9090",
            "log.level": "warn",
            "node.expiry": "180d",
        }.items()
    )
    assert not {"prefixes.v6", "disable_check_updates"} & config.keys()
    assert json.loads(released(stack, "release_hs_vpn")["ConfigMap/vpn"]["data"]["records.json"]) == [
        {"name": "wiki.corp.test", "type": "A", "value": "100.64.0.9"},
        {"name": "wiki.corp.test", "type": "AAAA", "value": "fd7a:115c:a1e0::9"},
    ]

    pod = released(stack, "release_hs_vpn")["StatefulSet/vpn"]["spec"]["template"]
    container, _ = pod["spec"]["containers"]
    assert container["env"][1] == {"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": {"name": "logins", "key": "db"}}}
    assert container["ports"][1] == {"name": "stun", "containerPort": 3478, "hostPort": 3478, "protocol": "UDP"}
    folders = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    items = (
        (v["name"], i["path"])
        for v in pod["spec"]["volumes"]
        for i in v.get("secret", v.get("configMap", {})).get("items", ())
    )
    assert config["oidc.client_secret_path"] in {f"{folders.get(name)}/{path}" for name, path in items}
    assert pod["metadata"]["annotations"]["gatehouse/secret-versions"].startswith("logins=")
    assert "kubernetes_secret_v1.secret_hs_logins" in stack["resource"]["helm_release"]["release_hs_vpn"]["depends_on"]
    assert project.warnings == []


def test_the_keys_that_we_write_and_take_are_those_of_headscales_example(project, public_headscale):
    text = (public_headscale / "config-v0.29.2.yaml").read_text()
    assert dict(flattened(YAML(typ="safe").load(text))).keys() <= {*SETTABLE, *OURS}
    for arguments in ({}, {"database": None}):
        for key, _ in flattened(_config(project.synth_stack(lambda stack: _everything(stack, **arguments)))):  # noqa: B023
            assert key in SETTABLE or key in OURS
            assert re.search(".*".join(rf"^[ #]*{part}:" for part in key.split(".")), text, re.M | re.S), key


def test_a_coredns_can_be_a_nameserver(project):
    def build(stack):
        dns = CoreDns(stack, "dns", namespace="dns", zones=[example_zone()])
        _vpn(stack, split_dns={"corp.example.test": dns})

    stack = project.synth_stack(build)
    assert "kubernetes_service_v1.service_dns_dns.spec[0].cluster_ip" in json.dumps(stack["locals"])
    assert _config(stack)["dns"]["nameservers"] == {"split": {"corp.example.test": ["«0»"]}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"base_domain": "Example.Test."}, "host vpn.example.test is in base_domain example.test"),
        ({"host": "TS.example.test:8443"}, "host ts.example.test is in base_domain"),
        ({"config": {"server_url": "https://a.TS.example.test:443"}}, "is in base_domain"),
        ({"host": "https://vpn.example.test"}, "with no scheme"),
        ({"base_domain": None}, "MagicDNS needs a domain"),
        ({"override_local_dns": True}, "override_local_dns needs global nameservers"),
        ({"nameservers": ["1.1.1.1"], "config": {"dns": {"nameservers": {"global": []}}}}, "needs global nameservers"),
        ({"nameservers": ["dns.example.test"]}, "nameservers has 'dns.example.test'"),
        ({"split_dns": {"a b": "10.0.0.1"}}, "split_dns has 'a b'"),
        ({"extra_records": {"a.test": "b.test"}}, "only A and AAAA"),
        ({"extra_records": {"a.test": "10.0.0.1"}, "config": {"dns": {"extra_records_path": "/x"}}}, "excludes"),
        ({"prefixes": []}, "prefixes is empty"),
        ({"prefixes": ["10.0.0.0/8"]}, "clients work only in 100.64.0.0/10"),
        ({"prefixes": ["100.64.0.0/24", "100.65.0.0/24"]}, "one for IPv4 and one for IPv6"),
        ({"derp": Derp(urls=[])}, "derp has no relay"),
        ({"derp": Derp(embedded=True), "config": {"server_url": "http://vpn.example.test"}}, "only over HTTPS"),
        ({"config": {"dns_config": {"magic_dns": True}}}, "use magic_dns="),
        ({"config": {"acl_policy_path": "/x"}}, "use policy="),
        ({"config": {"randomize_client_port": True}}, "HeadscalePolicy(randomize_client_port=True)"),
        ({"config": {"oidc": {"expiry": "1d"}}}, "it is now node.expiry"),
        ({"config": {"dns": {"magicdns": True}}}, "did you mean dns.magic_dns?"),
        ({"config": {"dns": {"magic_dns": "no"}}}, "write True or False"),
        ({"config": {"unix_socket": "/x"}}, "is set by Gatehouse"),
        ({"config": {"node": {"ephemeral": {"inactivity_timeout": "65s"}}}}, "more than 65s"),
        ({"config": {"node.routes.ha.probe_timeout": "10s"}}, "probe_timeout < probe_interval"),
        ({"config": {"trusted_proxies": ["0.0.0.0/0"]}}, "not /0"),
        ({"config": {"metrics_listen_addr": ":9090"}}, "with no login"),
        ({"config": {"policy": {"mode": "database"}}, "policy": HeadscalePolicy()}, "policy= would be ignored"),
        ({"image": "headscale/headscale:0.28.0"}, "is for headscale 0.29"),
        ({"image": "headscale/headscale:v0.31"}, "is for headscale 0.29"),
        ({"image": "headscale/headscale"}, "is for headscale 0.29"),
        ({"image": "headscale/headscale:0.29"}, "is for headscale 0.29"),
        ({"config": {"derp.paths": ["/etc/headscale/derp.yaml"]}}, "the pod has no such file"),
        ({"config": {"derp.urls": ["relays.example.test"]}}, "write an http:// or https:// address"),
        ({"config": {"tuning.batch_change_delay": "0s"}}, "more than 0"),
        ({"config": {"metrics_listen_addr": "127.0.0.1:8080"}}, "a free port"),
        ({"config": {"oidc.allowed_domains": ["a.test"]}}, "pass oidc=Oidc(...) too"),
        ({"config": {"log.level": "warn", "log": {"level": "info"}}}, "log.level twice"),
        ({"config": {"node.expiry": 30}}, "write a string"),
        ({"pod_spec": {"shareProcessNamespace": False}}, "a sidecar signals the server"),
        ({"tls": "certificate"}, "pass ingress= too"),
    ],
)
def test_what_would_stop_the_server_or_be_ignored_stops_at_synth(project, arguments, message):
    with refused("edge/vpn: ", message):
        project.synth_stack(lambda stack: _vpn(stack, **arguments))


def test_no_expiry_may_be_a_number_and_a_record_in_config_gets_lower_case_too(project):
    config = {"node": {"expiry": 0}, "dns.extra_records": [{"name": "A.test", "type": "A", "value": "100.64.0.9"}]}
    stack = project.synth_stack(lambda stack: _vpn(stack, config=config))
    assert _config(stack)["node"]["expiry"] == "0"
    assert '"a.test"' in released(stack, "release_hs_vpn")["ConfigMap/vpn"]["data"]["records.json"]


def test_a_policy_or_records_that_config_keeps_elsewhere_are_left_alone(project):
    config = {"policy.mode": "database", "dns.extra_records_path": "/var/lib/headscale/mine.json"}
    stack = project.synth_stack(lambda stack: _vpn(stack, config=config))
    assert _config(stack)["policy"] == {"mode": "database"}
    assert _config(stack)["dns"]["extra_records_path"] == "/var/lib/headscale/mine.json"
    assert not {"policy.json", "records.json"} & released(stack, "release_hs_vpn")["ConfigMap/vpn"]["data"].keys()


def test_a_base_domain_that_only_ends_like_the_host_is_taken(project):
    project.synth_stack(lambda stack: _vpn(stack, host="nets.example.test"))
    assert project.built.url == "https://nets.example.test"


@pytest.mark.parametrize(
    "build",
    [
        lambda stack: Oidc(issuer="https://id.test", client_id="hs", client_secret="hunter2"),
        lambda stack: Postgres(host="postgres://hs:hunter2@db", password="hunter2"),
        lambda stack: _vpn(stack).add_user("ci", pre_auth_key="hunter2"),
        lambda stack: _vpn(stack, oidc={"client_secret": "hunter2"}),
        lambda stack: _vpn(stack, config={"oidc": {"client_secret": "hunter2"}, "database.postgres.pass": "hunter2"}),
        lambda stack: HeadscaleController(stack, "c", namespace="hs", server="https://a.test", api_key="hunter2"),
    ],
)
def test_a_secret_in_the_code_is_refused_and_not_repeated(project, build):
    with pytest.raises(ValueError, match=r"SecretRef|Oidc|PreAuthKey") as refusal:
        project.synth_stack(build)
    assert "hunter2" not in str(refusal.value)


def test_settings_that_work_but_leave_it_open_get_a_warning(project):
    def build(stack):
        oidc = Oidc(issuer="https://id.test", client_id="hs", client_secret=SecretRef("a", "b"))
        _vpn(
            stack, ingress=IngressController(stack, "public", namespace="edge"), oidc=oidc, policy=HeadscalePolicy()
        ).add_user("ann@id.test")

    project.synth_stack(build)
    for fragment, warning in zip(
        ("no tls=", "every account", "allows everything", "second user"), project.warnings, strict=True
    ):
        assert fragment in warning


def test_node_attributes_for_a_user_who_may_be_missing_get_a_warning(project):
    policy = HeadscalePolicy(acls=[], node_attrs=[{"target": ["ann@"], "attr": ["drive:share"]}])
    project.synth_stack(lambda stack: _vpn(stack, policy=policy))
    assert ["refuses the policy" in warning for warning in project.warnings] == [True]


def test_a_set_is_sorted_and_config_adds_to_split_dns(project):
    servers, more = {f"192.0.2.{n}" for n in range(9)}, {"dns.nameservers.split": {"b.test": ["10.0.0.2"]}}
    stack = project.synth_stack(
        lambda stack: _vpn(stack, nameservers=servers, split_dns={"a.test": "10.0.0.1"}, config=more)
    )
    assert _config(stack)["dns"]["nameservers"] == {
        "global": sorted(servers),
        "split": {"a.test": ["10.0.0.1"], "b.test": ["10.0.0.2"]},
    }


def test_a_rename_keeps_the_claim_and_no_claim_has_two_writers(project):
    assert "helm_release.volume_hs_headscale-data" in addresses(project.synth_stack(lambda s: _vpn(s, "renamed")))
    with refused("edge/b: a server on the claim hs/headscale-data is also declared by edge/a; give each a volume="):
        project.synth_stack(lambda stack: [_vpn(stack, id) for id in "ab"])
    with refused("the server is its one writer"):
        shared = {"name": "data", "namespace": "hs", "size": "1Gi", "access_mode": "ReadWriteMany"}
        project.synth_stack(lambda stack: _vpn(stack, volume=Volume(stack, "data", **shared)))


@pytest.mark.parametrize(
    ("add", "message"),
    [
        *((lambda vpn, name=name: vpn.add_user(name), "use 2 or more") for name in ("a", "1a", "a b", "a@b@c")),
        (lambda vpn: vpn.add_user(None), "user_name is None; pass a string"),
        (lambda vpn: [vpn.add_user("ci"), vpn.add_user("ci", name="two", retain=False)], "the same retain="),
        (lambda vpn: vpn.add_user("ci@"), "drop the '@'"),
        (lambda vpn: [vpn.add_user("ci"), vpn.add_user("ci")], "has the user ci twice"),
        (lambda vpn: vpn.add_user("ci", namespace="apps"), "acts only in hs"),
        (lambda vpn: vpn.add_user("ci").key, "has no key"),
        (lambda vpn: PreAuthKey(secret_name="k", tags=["ci"], expires_after=timedelta()), "write 'tag:'"),
        (
            lambda vpn: vpn.add_user("ci", pre_auth_key=PreAuthKey(secret_name="k", tags=["tag:cj"])),
            "did you mean tag:ci?",
        ),
        (
            lambda vpn: [vpn.add_user(name, pre_auth_key=PreAuthKey(secret_name="k")) for name in ("ci", "cd")],
            "Secret hs/k is also declared",
        ),
        (
            lambda vpn: [vpn.add_user("ci"), HeadscaleController(vpn, "own", namespace="other", server=vpn)],
            "before its first add_user()",
        ),
    ],
)
def test_a_user_that_could_not_work_is_refused(project, add, message):
    with refused(message):
        project.synth_stack(lambda stack: add(_vpn(stack, policy=HeadscalePolicy(tag_owners={"tag:ci": []}))))


def test_a_workload_waits_for_its_key(project):
    def build(app):
        edge, apps = (ClusterStack(app, id, cluster=project.offline) for id in ("edge", "apps"))
        user = _vpn(edge).add_user("ci", pre_auth_key=PreAuthKey(secret_name="key"))
        Workload(apps, "client", namespace="hs", image="tailscale/tailscale:v1", env={"TS_AUTHKEY": user.key})

    project.synth(build)
    assert project.manifest["apps"]["dependencies"] == ["edge"]


def test_the_crd_has_the_origins_names_and_is_installed_once_and_only_if_asked(project):
    def build(stack, install):
        for namespace in ("a", "b"):
            server = _vpn(stack, f"vpn-{namespace}", namespace=namespace)
            HeadscaleController(stack, namespace, namespace=namespace, server=server, install_crds=install)

    (crd,) = released(project.synth_stack(lambda stack: build(stack, True)), CRD.partition(".")[2]).values()
    assert crd["metadata"] == {
        "name": "headscaleusers.headscale.dodo.cloud",
        "annotations": {"helm.sh/resource-policy": "keep"},
    }
    names = {
        "kind": "HeadscaleUser",
        "listKind": "HeadscaleUserList",
        "plural": "headscaleusers",
        "singular": "headscaleuser",
    }
    assert (crd["spec"]["names"], crd["spec"]["scope"], crd["spec"]["versions"][0]["name"]) == (
        names,
        "Namespaced",
        "v1",
    )
    assert CRD not in addresses(project.synth_stack(lambda stack: build(stack, False)))


@pytest.mark.parametrize(("name", "has_headscale"), [("embedded", False), ("production", True)])
def test_the_reference_environment_has_headscale_or_says_that_it_is_left_out(project, name, has_headscale):
    stack = project.synth(lambda app: EdgeStack(app, "edge", environment_named(name)))["edge"]
    assert ("helm_release.headscaleuser_headscale_ci" in addresses(stack)) == has_headscale
    assert ("left out" in json.dumps(stack.get("output"))) != has_headscale


def test_the_manuals_whole_edge_plans_with_no_cluster(project):
    page = (ROOT / "docs/getting-started.md").read_text().partition("## A whole edge")[2]
    project.write_app(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (project.folder / "zones").symlink_to(ROOT / "stacks/zones")
    (project.folder / ".kube").mkdir()
    (project.folder / ".kube/config").write_text(
        (project.folder / project.offline.kubeconfig).read_text().replace("gone", "prod")
    )
    project.env = {"HOME": str(project.folder)}
    run("python", "main.py", cwd=project.folder)
    planned = {change["address"] for change in project.plan_json()["resource_changes"]}
    releases = ("release_dns_dns", "release_apps_web", "release_headscale_vpn", "release_headscale_vpn-controller")
    assert planned >= {CRD, "helm_release.headscaleuser_headscale_ci", *(f"helm_release.{name}" for name in releases)}
