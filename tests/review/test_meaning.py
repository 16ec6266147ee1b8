"""What a review says of each kind of change, from the objects alone."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from constructs_lib import (
    CoreDns,
    Headscale,
    HeadscalePolicy,
    IngressController,
    Postgres,
    PreAuthKey,
    SecretRef,
    Volume,
    Workload,
)
from gatehouse.review.judge import judge
from gatehouse.review.objects import item_of, items_of
from gatehouse.review.sources.code import compared
from tests.contract.catalog import build_all
from tests.review.plans import entry, k8s, lines, lines_of, manifest, release, report, two_synths
from tests.support.project import Project, example_zone

ZONE = """$ORIGIN example.test.
$TTL 1h
@ IN SOA ns1 admin ( 1 ; serial
   7200 3600 1209600 300 )
  NS ns1
ns1 A 192.0.2.53
www 60 A 192.0.2.1
""" + "".join(f"h{n} A 192.0.2.{n}\n" for n in range(8))
COREFILE = "example.test {\n  file /etc/db.example.test\n}\n. {\n  forward . 192.0.2.1 # upstream\n}\n"


def _zone(old, new):
    assert old in ZONE
    return manifest(*(k8s("ConfigMap", data={"db.example.test": text}) for text in (ZONE, ZONE.replace(old, new))))


def _corefile(old, new):
    return manifest(*(k8s("ConfigMap", data={"Corefile": text}) for text in (COREFILE, COREFILE.replace(old, new))))


def _pods(kind="Deployment", name="x", image="app:1", claim=None, container=None, **spec):
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/data"}]} if claim is not None else {}
    source = {"persistentVolumeClaim": {"claimName": claim}} if claim else {"emptyDir": {}}
    pod = {
        "containers": [{"name": "main", "image": image, **mounts, **(container or {})}],
        "volumes": [{"name": "v", **source}],
    }
    return k8s(kind, name, spec={"replicas": 3, "template": {"spec": pod}, **spec})


def _claim(name="x", **spec):
    return k8s("PersistentVolumeClaim", name, spec={"resources": {"requests": {"storage": "1Gi"}}, **spec})


def _service(kind, *ports):
    return k8s("Service", spec={"type": kind, "ports": [{"port": port} for port in ports]})


def _role(*verbs):
    return k8s("Role", rules=[{"apiGroups": [""], "resources": ["secrets"], "verbs": list(verbs)}])


def _own(*objects):
    return {"files": {}, "objects": {str(n): json.dumps(item) for n, item in enumerate(objects)}}


def _set(size="5Gi", **policy):
    claim = {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": size}}}}
    return _pods("StatefulSet", volumeClaimTemplates=[claim], persistentVolumeClaimRetentionPolicy=policy)


def _typed_ingress(*hosts):
    path = {
        "path": "/",
        "backend": [{"resource": [], "service": [{"name": "web", "port": [{"name": "", "number": 80}]}]}],
    }
    rules = [{"host": host, "http": [{"path": [path]}]} for host in hosts]
    return {"metadata": [{"name": "x", "namespace": "apps"}], "spec": [{"ingress_class_name": "a", "rule": rules}]}


def _servers(*zones):
    return {"servers": [{"zones": [{"zone": zone}], "port": 53, "plugins": [{"name": "auto"}]} for zone in zones]}


STORED = {"persistence": {"enabled": True}}
CASES = {
    "typed ingress": (
        [entry("kubernetes_ingress_v1.x", _typed_ingress("a.test"), _typed_ingress("a.test", "b.test"))],
        ["CHECK b.test: newly public through the ingress a to apps/web"],
    ),
    "set with its claims": (
        [manifest(_set(whenDeleted="Delete"), None)],
        ["BLOCKED the volumes of StatefulSet apps/x are deleted", "CHECK apps/x: stops"],
    ),
    "set's claim shrinks": ([manifest(_set(), _set("1Gi"))], ["BLOCKED volume data of StatefulSet apps/x shrinks"]),
    "zone unknown": (
        [manifest(k8s("ConfigMap", data={"z": ZONE}), k8s("ConfigMap"), after_unknown={"manifest": {"data": True}})],
        ["CHECK example.test: its records at apps/x are known only at apply", "apps/x: ConfigMap data"],
    ),
    "values unknown": (
        [release(STORED, {}, after_unknown={"values": True})],
        ["CHECK apps/x: Helm release unread values none ->"],
    ),
    "subchart off": (
        [release(*({"db": {"enabled": on, "primary": STORED}} for on in (True, False)))],
        ["BLOCKED apps/x: db.enabled true -> false, which deletes its volume"],
    ),
    "chart renamed": (
        [release(STORED, {**STORED, "fullnameOverride": "y"})],
        ["BLOCKED apps/x: fullnameOverride none -> y"],
    ),
    "crds by another name": (
        [release({"installCRDs": True}, {"crds": {"enabled": True}})],
        ["CHECK apps/x: Helm release installCRDs"],
    ),
    "chart's servers": (
        [release(_servers("a.test.", "b.test."), _servers("a.test."))],
        ["BLOCKED zone b.test is removed from the Corefile", "CHECK apps/x: Corefile drops"],
    ),
    "a final dot": ([_corefile("example.test {", "example.test. {")], []),
    "to cnames": (
        [_zone(ZONE[ZONE.index("h3") :], "".join(f"h{n} CNAME www\n" for n in range(3, 8)))],
        ["example.test: 10 names"],
    ),
    "outside the zone": (
        [_zone("www 60", "a.other.test. A 192.0.2.9\nwww 60")],
        ["CHECK example.test: lines change that are outside"],
    ),
    "sensitive manifest": (
        [manifest(_claim("store"), None, before_sensitive={"manifest": True})],
        ["BLOCKED volume apps/store"],
    ),
    "serial, comments and order": ([_zone("( 1 ; serial", "( 2 ; raised")], []),
    "relative zone": (
        [_zone("192.0.2.1\nh0", "192.0.2.9\nh0")],
        ["example.test: www A 192.0.2.1 -> 192.0.2.9 (cached for up to 60 s)"],
    ),
    "ttl": ([_zone("www 60", "www 30")], ["example.test: www A TTL 60 -> 30"]),
    "ns": (
        [_zone("NS ns1\n", "NS ns1\n  NS ns2\n")],
        ["CHECK example.test: adds @ NS ns2.example.test. (cached for up to 3600 s)"],
    ),
    "soa": (
        [_zone("300 )", "60 )")],
        ["CHECK example.test: @ SOA ns1.example.test. admin.example.test. 7200 3600 1209600 300 ->"],
    ),
    "many records": (
        [_zone(ZONE[ZONE.index("h3") :], "")],
        ["BLOCKED example.test: 5 of 12 records are removed (set "],
    ),
    "two records": (
        [_zone(ZONE[ZONE.index("h6") :], "")],
        ["example.test: removes h6 A", "example.test: removes h7 A"],
    ),
    "broken zone": ([_zone("192.0.2.53", "oops")], ["CHECK example.test: its zone file changes, and cannot be read"]),
    "upstream": (
        [_corefile("192.0.2.1", "192.0.2.2")],
        ["apps/x: for other names, forward . 192.0.2.1 -> . 192.0.2.2"],
    ),
    "corefile comment": ([_corefile("# upstream", "")], []),
    "unserved zone": (
        [_corefile("  file /etc/db.example.test\n", "")],
        ["BLOCKED zone example.test is removed from the Corefile", "apps/x: for zone"],
    ),
    "class": ([manifest(_claim(), _claim(storageClassName="fast"))], ["BLOCKED volume apps/x gets another class"]),
    "replaced claim": (
        [manifest(_claim(), _claim(), actions=["delete", "create"])],
        ["BLOCKED volume apps/x (1Gi) is deleted and made again"],
    ),
    "claim at a new address": (
        [
            entry("kubernetes_manifest.a", {"manifest": _claim()}, None),
            entry("kubernetes_manifest.b", None, {"manifest": _claim()}),
        ],
        ["BLOCKED volume apps/x (1Gi) is deleted and made again"],
    ),
    "claim leaves a manifest": (
        [release(_own(_claim()), _own())],
        ["BLOCKED volume apps/x (1Gi) is deleted, with its data"],
    ),
    "forgotten claim": (
        [manifest(_claim(), None, actions=["forget"])],
        ["kubernetes_manifest.PersistentVolumeClaim_x: Terraform forgets it"],
    ),
    "moved address": ([{**manifest(_claim(), _claim(), actions=["no-op"]), "previous_address": "a.b"}], []),
    "crd": ([manifest(k8s("CustomResourceDefinition"), None)], ["BLOCKED CRD x is deleted, with every resource"]),
    "cloud disk": (
        [entry("aws_ebs_volume.a", {"size": 1}, None)],
        ["BLOCKED aws_ebs_volume.a is deleted, with its data"],
    ),
    "to no volume": (
        [manifest(_pods(claim="a"), _pods(claim=""))],
        ["BLOCKED apps/x: /data moves from the volume apps/a to no volume", "apps/x: Deployment"],
    ),
    "renamed onto a new volume": (
        [manifest(_pods(claim="a"), None), manifest(None, _pods(name="y", claim="b")), manifest(None, _claim("b"))],
        [
            "BLOCKED apps/y: /data moves from the volume apps/a to the new, empty volume apps/b",
            "CHECK apps/x: stops 3 pods",
            "volume apps/b",
            "apps/y: starts 3 pods of app:1",
        ],
    ),
    "recreate": (
        [manifest(*(_pods(image=image, strategy={"type": "Recreate"}) for image in ("app:1", "app:2")))],
        ["CHECK apps/x: image app:1 -> app:2; restarts 3 pods, stopping all first: downtime"],
    ),
    "one at a time": (
        [manifest(*(_pods("StatefulSet", image=image) for image in ("a:1", "a:2")))],
        ["apps/x: image a:1 -> a:2; restarts 3 pods, one at a time"],
    ),
    "no replicas": ([manifest(_pods(), _pods(replicas=0))], ["CHECK apps/x: replicas 3 -> 0: downtime"]),
    "privileged": (
        [manifest(_pods(), _pods(container={"securityContext": {"privileged": True}}))],
        ["CHECK apps/x: Deployment containers[main].securityContext.privileged none -> true"],
    ),
    "made public": (
        [manifest(_service("ClusterIP", 22), _service("NodePort", 22))],
        ["CHECK apps/x: Service type ClusterIP -> NodePort, which makes"],
    ),
    "private port": (
        [manifest(_service("ClusterIP", 22, 80), _service("ClusterIP", 443, 80, 22))],
        ["apps/x: opens 443/TCP"],
    ),
    "wider role": (
        [manifest(_role("get", "watch"), _role("list", "get"))],
        ["CHECK apps/x: Role may now list secrets", "apps/x: Role may no longer watch secrets"],
    ),
    "unknown kind": (
        [manifest(k8s("Thing", spec={"a": {"b": 1}}), k8s("Thing", spec={"a": {"b": "1"}}))],
        ['CHECK apps/x: Thing a.b 1 -> "1", which the review does not understand'],
    ),
    "unknown value": (
        [entry("dns_a.x", {"ip": "a"}, {}, after_unknown={"ip": True})],
        ["CHECK dns_a.x: ip a -> (known at apply)"],
    ),
    "chart's crds": (
        [release({"installCRDs": True}, {"installCRDs": False})],
        ["BLOCKED apps/x: installCRDs true -> false"],
    ),
    "chart with a volume": (
        [release({"persistence": {"size": "1Gi"}}, None)],
        ["BLOCKED apps/x: the chart app is uninstalled"],
    ),
    "chart with none": (
        [release({"persistence": {"enabled": False, "size": "1Gi"}}, None)],
        ["CHECK apps/x: the chart app is uninstalled"],
    ),
    "chart's port": ([release({}, {"tcp": {"2222": "git/ssh:22"}})], ["CHECK apps/x: opens 2222/TCP to git/ssh:22"]),
    "chart's zone": (
        [
            release(
                *(
                    {"zoneFiles": [{"domain": "example.test", "contents": text}]}
                    for text in (ZONE, ZONE + "new TXT hi\n")
                )
            )
        ],
        ['example.test: adds new TXT "hi"'],
    ),
    "chart's headscale": (
        [release({"image": {"tag": "v0.27.1"}}, {"image": {"tag": "v0.29.0"}}, chart="headscale")],
        ["BLOCKED apps/x: image.tag v0.27.1 -> v0.29.0, which skips a minor version"],
    ),
    "lower headscale": (
        [manifest(*(_pods(image=f"headscale/headscale:{tag}") for tag in ("0.29.8", "0.29.2")))],
        [
            "BLOCKED apps/x: image headscale/headscale:0.29.8 -> headscale/headscale:0.29.2, which lowers",
            "apps/x: restarts",
        ],
    ),
    "next headscale": (
        [manifest(*(_pods(image=f"headscale:{tag}") for tag in ("0.28.3", "0.29.0")))],
        ["apps/x: image"],
    ),
}


def _assert_starts(found, starts):
    found = [line for line in found if not line.startswith(("| ", "This compares"))]
    assert [line[: len(start)] for line, start in zip(found, starts, strict=False)] + found[len(starts) :] == starts


@pytest.mark.parametrize("name", CASES)
def test_a_change_is_told_in_its_own_terms(name):
    _assert_starts(lines(*CASES[name][0]), CASES[name][1])


@pytest.mark.parametrize(
    ("kind", "extra", "said"),
    [
        ("ClusterIP", {}, "apps/x: {} 2222/TCP to git/ssh:22"),
        ("NodePort", {"nodePort": 30022}, "CHECK apps/x: {} 2222/TCP to git/ssh:22 (node port 30022)"),
    ],
)
def test_a_port_in_both_a_service_and_its_chart_is_told_once(kind, extra, said):
    closed, opened = _service(kind, 80), _service(kind, 80)
    opened["spec"]["ports"].append({"name": "2222-tcp", "port": 2222, **extra})
    opened["metadata"]["annotations"] = {"gatehouse/2222-tcp": "git/ssh:22"}
    values = {"tcp": {"2222": "git/ssh:22"}}
    _assert_starts(lines(manifest(closed, opened), release({}, values)), [said.format("opens")])
    _assert_starts(lines(manifest(opened, closed), release(values, {})), [said.format("closes")])
    moved = copy.deepcopy(opened)
    moved["metadata"]["annotations"]["gatehouse/2222-tcp"] = "git/new:22"
    found = lines(manifest(opened, moved), release(values, {"tcp": {"2222": "git/new:22"}}))
    _assert_starts(found, [said.partition("{}")[0] + "2222/TCP leads git/ssh:22 -> git/new:22"])


def _edge(
    stack,
    *,
    grants=(),
    members=("ann@",),
    retain=True,
    user=True,
    key=None,
    app="web",
    private=False,
    cluster_ip=None,
    **vpn,
):
    zone = example_zone()
    dns = CoreDns(stack, "dns", namespace="dns", zones=[zone], cluster_ip=cluster_ip)
    public = IngressController(stack, "public", namespace="edge")
    inside = IngressController(stack, "private", namespace="edge", service_type="ClusterIP")
    web = Workload(stack, app, namespace="apps", image="app:1", port=80)
    public.publish(web.service, host="app.example.test")
    if private:
        inside.publish(web.service, host="admin.example.test")
    policy = HeadscalePolicy(groups={"group:dev": members}, grants=grants)
    server = Headscale(
        stack, "vpn", **{"namespace": "hs", "host": "vpn.test", "base_domain": "ts.test", "policy": policy, **vpn}
    )
    server.add_user("bot")
    if user:
        server.add_user("ci", retain=retain, pre_auth_key=key)
    return dns


CODE = {
    "grant": (
        {},
        {"grants": [{"src": ["group:dev"], "dst": ["*"], "ip": ["22"]}]},
        [
            "CHECK hs/vpn: on the tailnet, ann@ gains every address on port 22",
            "hs/vpn: policy adds the grant group:dev to * (ip 22)",
        ],
    ),
    "member": ({}, {"members": ["bob@", "ann@"]}, ["hs/vpn: policy: group:dev gains the members bob@"]),
    "no policy": (
        {},
        {"policy": None},
        [
            "CHECK hs/vpn: on the tailnet, everyone, at any address, gains every address on every port",
            "CHECK hs/vpn: policy no longer has rules, so everything is allowed",
            "hs/vpn: policy: group:dev loses",
        ],
    ),
    "user": (
        {"user": False},
        {"key": PreAuthKey(secret_name="k", tags=[])},
        ["CHECK headscale user ci is added in hs, with a key in Secret k (for one use, 90 days)"],
    ),
    "removed user": ({}, {"user": False}, ["headscale user ci: is no longer declared; the user and its machines stay"]),
    "deleted user": ({"retain": False}, {"user": False}, ["BLOCKED headscale user ci is deleted, with its machines"]),
    "database": (
        {},
        {"database": Postgres(host="db", password=SecretRef("a", "b"))},
        [
            "BLOCKED hs/vpn: its database moves from SQLite",
            "CHECK hs/vpn: ConfigMap",
            "CHECK hs/vpn: StatefulSet",
            "hs/vpn: Gatehouse's program for backups changes",
            "hs/vpn: ",
        ],
    ),
    "private host": ({}, {"private": True}, ["admin.example.test: published through the ingress private to apps/web"]),
    "cluster ip": (
        {},
        {"cluster_ip": "10.96.0.53"},
        ["CHECK dns/dns: Service is replaced for the cluster IP 10.96.0.53"],
    ),
    "renamed app": (
        {},
        {"app": "site"},
        [
            "CHECK app.example.test: service apps/web -> apps/site, and requests are lost",
            "CHECK apps/web: stops 1 pod of app:1; deletes Service",
            "apps/site: starts 1 pod of app:1; adds Service",
        ],
    ),
}


@pytest.mark.parametrize("name", CODE)
def test_a_change_to_the_constructs_is_told_in_ten_lines(tmp_path, name):
    old, new, starts = CODE[name]
    found = lines_of(judge([two_synths(tmp_path, lambda s: _edge(s, **old), lambda s: _edge(s, **new))], "code"))
    _assert_starts(found, starts)
    assert len(found) <= 10 or name == "database"


def test_a_renamed_headscale_still_has_its_gates(tmp_path):
    def build(name, host):
        return lambda stack: _edge(stack, name=name, database=Postgres(host=host, password=SecretRef("a", "b")))

    assert judge([two_synths(tmp_path, build("one", "a"), build("two", "b"))], "code").blocked == [
        "edge: hs/two: its database moves from PostgreSQL a/headscale to PostgreSQL b/headscale, and nothing is copied"
    ]


def test_headscale_in_another_namespace_is_on_an_empty_volume(tmp_path):
    stack = two_synths(tmp_path, _edge, lambda stack: _edge(stack, namespace="vpn"))
    assert judge([stack], "code").blocked == [
        "edge: vpn/vpn: /var/lib/headscale moves from the volume hs/headscale-data "
        "to the new, empty volume vpn/headscale-data"
    ]


def test_a_stack_that_leaves_the_code_is_to_check(tmp_path):
    assert lines_of(judge([compared("old", tmp_path, None)], "code"))[0].startswith("CHECK the stack leaves the code")


@pytest.fixture(scope="module")
def every_object(tmp_path_factory):
    def build(stack):
        build_all(stack, "apps")
        _edge(
            stack,
            key=PreAuthKey(secret_name="key"),
            volume=Volume(stack, "v", name="v", namespace="hs", size="1Gi"),
            private=True,
        )

    project = Project(tmp_path_factory.mktemp("objects"))
    project.synth_stack(build)
    found = [item for r in compared("edge", None, project.stack_folder()).resources for item in items_of(r, r.after)]
    kinds = (item for item in found if item.kind[0].isupper() and " " not in item.kind)
    return [
        {"apiVersion": "v1", **item.body, **k8s(item.kind, item.name, metadata=item.body.get("metadata", {}))}
        for item in kinds
    ]


def _places(value, path=()):
    yield path
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield from _places(member, (*path, key))


_VALUES = st.sampled_from(["other", "two\nlines", 77, {"new": "field"}, ["item"], [{"name": "other"}]])


@settings(max_examples=1500)
@given(st.data())
def test_any_change_to_any_object_shows(every_object, data):
    before = every_object[data.draw(st.integers(0, len(every_object) - 1))]
    after = copy.deepcopy(before)
    *parents, last = data.draw(st.sampled_from([path for path in _places(before) if path]))
    holder = after
    for key in parents:
        holder = holder[key]
    old, value = holder[last], data.draw(_VALUES)
    match data.draw(st.sampled_from(["set", "remove", "add"])), old:
        case "add", dict():
            old["added"] = value
        case "add", list():
            old.append(value)
        case "add", str():
            holder[last] += "x"
        case "remove", _ if old not in ("", "TCP", "ClusterIP", "/", 1, {}, [], [""]):  # which are as good as unset
            del holder[last]
        case _:
            holder[last] = value
    only_a_checksum, ignored = (
        str(last).startswith("version-"),
        last == "namespace" and not item_of(before, "", "").namespace,
    )
    if after != before and not only_a_checksum and not ignored:
        assert report(entry("kubernetes_manifest.x", {"manifest": before}, {"manifest": after})).stacks[0].findings
