"""A guard in a controller's settings reaches the routes of its class, or someone must decide."""

import pytest

from constructs_lib import ConfigError
from tests.importing.ingresses import ingress, run_import

GUARD = {"whitelist-source-range": "10.0.0.0/8"}
VALUES = {"controller": {"config": GUARD}}
ALLOWED = ("10.0.0.0/8",)


def of_class(name):
    manifest = ingress(name, host=f"{name}.test")
    manifest["spec"]["ingressClassName"] = name
    return manifest


def named(name, **config):
    return {"controller": {"ingressClassResource": {"name": name}, "config": config}}


def thing(kind, name, namespace="old", **fields):
    return {"kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}


def deployment(namespace):
    pod = {"spec": {"containers": [{"args": ["/nginx-ingress-controller", "--configmap=$(POD_NAMESPACE)/c"]}]}}
    return thing("Deployment", "controller", namespace, spec={"template": pod})


def release(name, values, chart="ingress-nginx"):
    return thing("HelmRelease", name, spec={"chart": {"spec": {"chart": chart}}, "values": values})


def controllers(*documents, **options):
    return [each for each in run_import(*documents, **options).record() if each["call"] == "controller"]


@pytest.mark.parametrize(
    "documents",
    [
        [VALUES],
        [named("nginx-office"), VALUES],
        [VALUES, named("nginx-office")],
        [{"controller": {"ingressClassResource": {"name": "a", "aliases": ["nginx-office"]}, "config": GUARD}}],
        [thing("ConfigMap", "nginx-load-balancer-microk8s-conf", data=GUARD)],
        [
            thing(
                "HelmRelease",
                "a",
                spec={"chartRef": {"name": "ingress-nginx"}, "values": named("nginx-office", **GUARD)},
            )
        ],
    ],
)
def test_settings_reach_the_only_class(documents):
    (controller,) = controllers(*documents, of_class("nginx-office"))
    assert (controller["route_defaults"].allow, controller.get("undecided")) == (ALLOWED, None)


def test_class_says_whose_the_values_are():
    (controller,) = controllers(VALUES, of_class("nginx"), of_class("nginx-office"), classes=("nginx-office",))
    assert (controller["route_defaults"].allow, controller.get("undecided")) == (ALLOWED, None)


def test_values_that_each_name_their_class_stay_apart():
    found = controllers(named("nginx-office", **GUARD), named("nginx"), of_class("nginx"), of_class("nginx-office"))
    assert [("route_defaults" in each, each.get("undecided")) for each in found] == [
        (False, None),
        (True, None),
    ]


@pytest.mark.parametrize(
    "documents",
    [
        [VALUES, of_class("nginx-office")],
        [named("nginx-office"), VALUES, of_class("nginx-office")],
        [thing("ConfigMap", "ingress-nginx-controller", data=GUARD), of_class("nginx-office")],
        [thing("ConfigMap", "ingress-nginx-controller", each, data=data) for each, data in (("a", {}), ("b", GUARD))],
        [thing("ConfigMap", "ingress-nginx-controller", data=data) for data in (GUARD, {})],
        [deployment("a"), thing("ConfigMap", "c", "a"), deployment("b"), thing("ConfigMap", "c", "b", data=GUARD)],
        [release("a", {}), release("b", VALUES)],
        [release("a", {"config": GUARD}, "nginx-ingress-controller")],
        [thing("Application", "edge", spec={"source": {"chart": "ingress-nginx", "helm": {"valueFiles": ["a.yaml"]}}})],
        [thing("HelmChartConfig", "rke2-ingress-nginx", spec={"valuesContent": "controller: {}"})],
        [thing("ConfigMap", "settings", data=GUARD)],
        [{"front": {"controller": {"replicaCount": 2}}}],
        [{"config": GUARD}],
        [deployment("a"), thing("ConfigMap", "c", "a", data=GUARD), thing("ConfigMap", "c", "a")],
        [thing("Service", "ingress-nginx-controller", spec={"loadBalancerSourceRanges": ["10.0.0.0/8"]})],
        [release("a", {"controller": {"service": {"loadBalancerSourceRanges": ["10.0.0.0/8"]}}}, "mirrored")],
    ],
)
def test_settings_that_cannot_be_placed_leave_each_controller_undecided(documents):
    assert {each.get("undecided") for each in controllers(*documents, of_class("nginx"))} == {"its settings"}


def test_a_class_that_lacks_settings_is_undecided_if_another_has_them():
    found = controllers(named("nginx-other", **GUARD), of_class("nginx"))
    assert [each.get("undecided") for each in found] == ["its settings", None]


def test_a_file_that_may_be_the_base_of_the_next_is_in_doubt():
    found = controllers(named("nginx", **GUARD), named("nginx-office"), of_class("nginx-office"))
    assert [each.get("undecided") for each in found] == [None, "its settings"]


def test_later_values_add_to_a_mapping_and_null_removes():
    def annotated(**given):
        return {"controller": {"service": {"annotations": given}}}

    result = run_import(annotated(a="1", b="2") | {"tcp": {"22": "a/b:22"}}, annotated(b=None, c="3") | {"tcp": None})
    assert [each.get("service_annotations") for each in result.record()] == [{"a": "1", "c": "3"}]


def test_a_release_whose_objects_are_patched_is_undecided():
    patched = release("a", {})
    patched["spec"]["postRenderers"] = [{"kustomize": {}}]
    assert controllers(patched)[0]["undecided"] == "postRenderers"


def test_an_ingress_that_two_controllers_would_take_is_in_doubt():
    manifest, watching, default = ingress(), named("nginx"), named("nginx-office", **GUARD)
    del manifest["spec"]["ingressClassName"]
    watching["controller"]["watchIngressWithoutClass"] = default["controller"]["ingressClassResource"]["default"] = True
    assert "Ingress apps/web" in controllers(manifest, watching, default)[1]["undecided"]


def test_a_running_controller_that_is_narrower_than_usual_is_undecided():
    narrow = deployment("a")
    narrow["spec"]["template"]["metadata"] = {"labels": {"a": "b"}}
    narrow["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"mountPath": "/etc/nginx/template"}]
    front = thing("Service", "front", "a", spec={"selector": {"a": "b"}, "ports": [{"port": 443}]})
    (found,) = controllers(narrow, front, thing("ConfigMap", "c", "a"))
    assert found["undecided"] == "controller.customTemplate, controller.service.enableHttp"


def test_a_service_that_has_moved_to_the_new_pods_still_gives_its_guard():
    old = deployment("a")
    old["spec"]["template"]["spec"]["containers"][0]["args"].append("--publish-service=$(POD_NAMESPACE)/front")
    spec = {"selector": {"app": "new"}, "type": "LoadBalancer", "loadBalancerSourceRanges": ["10.0.0.0/8"]}
    front = thing("Service", "front", "a", spec=spec)
    front["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    (found,) = controllers(old, front, thing("ConfigMap", "c", "a"))
    assert found["undecided"] == "controller.service.loadBalancerSourceRanges"
    assert "service_annotations" not in found


def test_other_releases_and_unused_config_maps_raise_no_doubt():
    app = release("shop", {"annotations": {"nginx.ingress.kubernetes.io/whitelist-source-range": "::/1"}}, "shop")
    app["spec"]["dependsOn"] = [{"name": "ingress-nginx"}]
    assert run_import(app, ingress()).leftovers == []
    stale = thing("ConfigMap", "ingress-nginx-controller", data=GUARD)
    assert run_import(deployment("a"), thing("ConfigMap", "c", "a"), stale, ingress()).leftovers == []


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        (
            [ingress()],
            {"classes": ("typo",)},
            "--class typo: nothing in the input has this class; its classes are: nginx",
        ),
        ([ingress(allowlist_source_range=["10.0.0.0/8"])], {}, "in.yaml:1: .*-source-range must be text"),
        (["controller:\n  config:\n    block-cidrs: [10.0.0.0/8]"], {}, "in.yaml:3: block-cidrs must be text"),
        (["controller: {config: {a: b}}\ncontroller: {}"], {}, "in.yaml:2: controller is also on line 1"),
        (['{"kind": "A"}\n{"kind": "B"}'], {}, "put --- between two JSON objects"),
    ],
)
def test_input_that_would_lose_a_guard_is_refused(documents, options, message):
    with pytest.raises(ConfigError, match=message):
        run_import(*documents, **options)
