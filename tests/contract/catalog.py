"""Every construct, as the tests in this folder use it. A new construct joins them with one entry here."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from constructs_lib import (
    AcmeIssuer,
    Certificate,
    Chart,
    ConfigMapGenerator,
    CoreDns,
    CustomResource,
    CustomResourceDefinition,
    DnsZoneManager,
    Gateway,
    Headscale,
    HeadscaleController,
    HeadscaleUser,
    HelmRelease,
    IngressController,
    Issuer,
    PreAuthKey,
    Secret,
    SecretRef,
    ServiceRef,
    SubnetRouter,
    Volume,
    Workload,
    Zone,
)
from constructs_lib.synth.site import Site
from tests.support.project import example_zone

CHART = Path(__file__).parent.parent / "support" / "echo_chart"
WIDGETS = CHART.with_name("widgets.yaml")
SECRET_VALUE = "s3cr3t-2f9c71d0"
NOT_TAKEN = object()


@dataclass
class Entry:
    construct: type
    build: Callable
    """(scope, id, name, namespace, text, number): the construct, with the text and number wherever it takes any."""
    read: Callable | None
    """(live, namespace, name): the (text, number) that the cluster has, with NOT_TAKEN for one that it does not take.
    None for a construct that needs headscale, cert-manager or a gateway to be ready. Their own tests deploy it."""


def _read_objects(live, namespace, name):
    item = live.get(namespace, "configmap", name)
    return item["data"]["text"], NOT_TAKEN


def _read_chart(live, namespace, name):
    data = live.get(namespace, "configmap", name)["data"]
    return base64.b64decode(data["text"]).decode(), int(data["number"])


def _read_workload(live, namespace, name):
    text = base64.b64decode(live.exec(namespace, f"deploy/{name}", "sh", "-c", 'printf %s "$TEXT" | base64'))
    return text.decode(), live.get(namespace, "deploy", name)["spec"]["replicas"]


def _read_volume(live, namespace, name):
    size = live.get(namespace, "pvc", name)["spec"]["resources"]["requests"]["storage"]
    return NOT_TAKEN, int(size.removesuffix("Gi"))


def _read_served(live, namespace, name):
    annotations = live.get(namespace, "service", name)["metadata"]["annotations"]
    return annotations["example.test/text"], live.get(namespace, "deploy", name)["spec"]["replicas"]


def _manager(scope, id, name, namespace, text, number):
    names = {"name": name, "namespace": namespace, "claim_name": f"{name}-claim", "api_config_map": f"{name}-api"}
    return DnsZoneManager(scope, id, **names, service_annotations={"example.test/text": text}, replicas=number)


def _ingress(scope, id, name, namespace, text, number):
    controller = IngressController(
        scope, id, name=name, namespace=namespace, service_annotations={"example.test/text": text}, replicas=number
    )
    service = ServiceRef("elsewhere", namespace, [80])
    controller.publish(service, host="app.example.test", tls="certificate")
    controller.expose(service, port=40000)
    return controller


def _gateway(scope, id, name, namespace, text, number):
    gateway = Gateway(scope, id, name=name, namespace=namespace, http_listener="web")
    gateway.publish(ServiceRef("elsewhere", "apps", [80]), host="gateway.example.test")
    return gateway


def _widget(scope, id, name, namespace, text, number):
    """The cluster tests install its CRD themselves."""
    crd = CustomResourceDefinition.from_file(scope, f"{id}-crd", WIDGETS, install=False)
    return CustomResource(
        scope, id, name=name, namespace=namespace, definition=crd, spec={"text": text, "size": number}
    )


def _read_widget(live, namespace, name):
    spec = live.get(namespace, "widgets.example.test", name)["spec"]
    return spec["text"], spec["size"]


def _generator(scope, id, name, namespace, text, number):
    return ConfigMapGenerator(scope, id, name=name, namespace=namespace, annotations={"text": text})


def _read_generated(live, namespace, name):
    return live.get(namespace, "configmap", f"{name}-6ct58987ht")["metadata"]["annotations"]["text"], NOT_TAKEN


def _headscale(scope, id, name, namespace, text, number):
    return Headscale(scope, id, name=name, namespace=namespace, host="vpn.example.test", base_domain="ts.example.test")


def _controller(scope, id, name, namespace, text, number):
    access = {"server": "https://vpn.example.test", "api_key": SecretRef("first", "key")}
    return HeadscaleController(scope, id, name=name, namespace=namespace, **access)


def _user(scope, id, name, namespace, text, number):
    """A namespace has one controller, so it takes the app's if there is one."""
    found = [each for each in scope.node.root.node.find_all() if isinstance(each, HeadscaleController)]
    if not found and (site := Site.find(scope)) and not site.coordinator.resolved:
        found = [_controller(scope, f"{id}-controller", "users", "apps", text, number)]
    key = PreAuthKey(secret_name="key")
    return HeadscaleUser(
        scope, id, name=name, namespace=namespace, controller=next(iter(found), None), pre_auth_key=key
    )


def _router(scope, id, name, namespace, text, number):
    """A namespace has one controller, so it goes elsewhere if the app has one for another server."""
    built = scope.node.root.node.find_all()
    taken = any(isinstance(each, HeadscaleController) and isinstance(each.server, str) for each in built)
    found = [each for each in built if isinstance(each, Headscale) and each.name == "routed"]
    if not found and (site := Site.find(scope)) and not site.coordinator.resolved:
        found = [_headscale(scope, f"{id}-server", "routed", "routed" if taken else "apps", text, number)]
    where = {"name": name, "namespace": "routed" if taken else namespace}
    return SubnetRouter(scope, id, **where, server=next(iter(found), None), routes=["10.0.0.0/24"])


def _issuer(scope, id, name, namespace, text, number):
    """It needs a CoreDns for its challenge server, which only an app that is still open can take."""
    found = [each for each in scope.node.root.node.find_all() if isinstance(each, CoreDns) and each.name == "proving"]
    if not found and namespace.isalnum() and (site := Site.find(scope)) and not site.coordinator.resolved:
        found = [
            CoreDns(
                scope,
                f"{id}-dns",
                name="proving",
                namespace=namespace,
                zones=[Zone("proving.test", nameservers=["ns.other.test."])],
            )
        ]
    return AcmeIssuer(scope, id, name=name, namespace=namespace, email="ops@example.test", dns=next(iter(found), None))


def _certificate(scope, id, name, namespace, text, number):
    return Certificate(scope, id, name=name, namespace=namespace, hosts=["proving.test"], issuer=Issuer("issuer"))


CATALOG = {
    "issuer": Entry(AcmeIssuer, _issuer, None),
    "issued": Entry(Certificate, _certificate, None),
    "generator": Entry(ConfigMapGenerator, _generator, _read_generated),
    "tailnet": Entry(Headscale, _headscale, None),
    "controller": Entry(HeadscaleController, _controller, None),
    "user": Entry(HeadscaleUser, _user, None),
    "router": Entry(SubnetRouter, _router, None),
    "gateway": Entry(Gateway, _gateway, None),
    "widget": Entry(CustomResource, _widget, _read_widget),
    "objects": Entry(
        HelmRelease,
        lambda scope, id, name, namespace, text, number: HelmRelease(
            scope,
            id,
            name=name,
            namespace=namespace,
            objects=[{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}}],
        ),
        _read_objects,
    ),
    "chart": Entry(
        HelmRelease,
        lambda scope, id, name, namespace, text, number: HelmRelease(
            scope,
            id,
            name=name,
            namespace=namespace,
            chart=Chart.folder(CHART),
            values={"text": text, "number": number},
        ),
        _read_chart,
    ),
    "volume": Entry(
        Volume,
        lambda scope, id, name, namespace, text, number: Volume(
            scope, id, name=name, namespace=namespace, size=f"{number}Gi"
        ),
        _read_volume,
    ),
    "secret": Entry(
        Secret,
        lambda scope, id, name, namespace, text, number: Secret(
            scope, id, name=name, namespace=namespace, keys=["key"], type=text
        ),
        lambda live, namespace, name: (live.get(namespace, "secret", name)["type"], NOT_TAKEN),
    ),
    "workload": Entry(
        Workload,
        lambda scope, id, name, namespace, text, number: Workload(
            scope,
            id,
            name=name,
            namespace=namespace,
            image="busybox",
            command=["httpd", "-f", "-p", "8080"],
            port=8080,
            env={"TEXT": text},
            replicas=number,
        ),
        _read_workload,
    ),
    "coredns": Entry(
        CoreDns,
        lambda scope, id, name, namespace, text, number: CoreDns(
            scope,
            id,
            name=name,
            namespace=namespace,
            zones=[example_zone()],
            service_annotations={"example.test/text": text},
            replicas=number,
        ),
        _read_served,
    ),
    "zones": Entry(DnsZoneManager, _manager, _read_served),
    "ingress": Entry(IngressController, _ingress, _read_served),
}
DEPLOYED = {key: entry for key, entry in CATALOG.items() if entry.read}


def build_all(scope, namespace, entries=CATALOG, *, prefix="", id_prefix="", text="text", number=1):
    return {
        key: entry.build(scope, f"{id_prefix}{prefix}{key}", f"{prefix}{key}", namespace, text, number)
        for key, entry in entries.items()
    }


def secret_variables(built):
    return {built["secret"].variable("key"): SECRET_VALUE}
