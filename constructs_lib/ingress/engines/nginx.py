"""ingress-nginx, as values of its official chart."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from constructs_lib.checks.arguments import LABEL, short_hash
from constructs_lib.checks.errors import Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import NGINX_REDIRECT, Restart, nginx_selector
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.engines.ingress_object import ingress
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.settings import HTTP_PORT, HTTPS_PORT, Settings
from constructs_lib.ingress.stream import Stream, container_name
from constructs_lib.kube.chart import Chart, check_chart
from constructs_lib.kube.escaping import Encoder
from constructs_lib.kube.merging import merged
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.routing.foreign import nginx_guards
from constructs_lib.synth.claims import CLUSTER_WIDE_OBJECT, Claim, Unique
from constructs_lib.synth.values import Values

CHART = Chart.repository("https://kubernetes.github.io/ingress-nginx", "ingress-nginx", "4.15.1")
_ANNOTATION = "nginx.ingress.kubernetes.io"
_CONTROLLER_VALUE = Unique[str]("the controller value {}", "each would serve the other's class, so change one")
_KEPT = frozenset({HTTP_PORT, 442, HTTPS_PORT, 8181, 10245, 10246, 10247, 10254})  # getStreamServices skips these
_CHART_KEYS = (
    "commonLabels controller defaultBackend dhParam fullnameOverride global imagePullSecrets rbac "
    "revisionHistoryLimit serviceAccount"
).split()
# The Service is ours, and finds the pods and their ports by the names that the chart gives them.
_NOT_THROUGH_VALUES = {
    "tcp": "expose()",
    "udp": "expose()",
    "controller.service": "service_type=, service_annotations=, cluster_ip= and the node port arguments",
}


class Nginx(Engine):
    name = "ingress-nginx"
    default_image = (
        "registry.k8s.io/ingress-nginx/controller:v1.15.1"
        "@sha256:594ceea76b01c592858f803f9ff4d2cb40542cae2060410b2c95f75907d659e1"
    )
    kept_ports = {"TCP": _KEPT, "UDP": _KEPT}  # noqa: RUF012

    def __init__(self, settings: Settings, chart: Chart | None) -> None:
        super().__init__(settings, chart or CHART)
        self._controller_value = settings.controller_value or f"k8s.io/{settings.class_name}"

    @property
    def release_name(self) -> str:
        return self.settings.name

    @property
    def selector(self) -> dict[str, str]:
        return nginx_selector(self.release_name)

    def check(self, problems: Problems, warnings: list[str]) -> None:
        warnings.append("ingress-nginx was retired in March 2026 and gets no security fixes; move to engine='traefik'")
        check_chart(problems, self.chart)
        value = self.settings.controller_value
        if value is not None and not re.fullmatch(rf"{LABEL}(\.{LABEL})*/[-./\w]+", str(value), re.ASCII):
            problems.add(f"controller_value is {shown(value)}; write a domain and a path, such as 'k8s.io/public'")
        values = self.settings.values
        with problems.catching():
            Encoder(chart_values=True).encode(values, "values")
        controller = values.get("controller", {})
        if not isinstance(controller, Mapping) or not isinstance(controller.get("config", {}), Mapping):
            problems.add("values['controller'] and its 'config' must be dicts")
            return
        for key in sorted(_NOT_THROUGH_VALUES.keys() & {*values, *(f"controller.{key}" for key in controller)}):
            problems.add(f"values has {key}, which would not reach the Service; use {_NOT_THROUGH_VALUES[key]}")
        self.check_keys(problems, [*_CHART_KEYS, *(values.keys() & _NOT_THROUGH_VALUES.keys())])
        for header, text in self.settings.response_headers.items():
            if is_token(text):
                problems.add(f"response_headers[{header!r}] is a CDKTF token, which nginx would expand; write the text")

    def claims(self) -> list[Claim]:
        role = str(self.settings.values.get("fullnameOverride", self.settings.name))
        return [_CONTROLLER_VALUE(self._controller_value), CLUSTER_WIDE_OBJECT("ClusterRole", role)]

    def check_route(self, route: Route, problems: Problems) -> None:
        if not route.is_plain:
            problems.add("the engine ingress-nginx only leads a prefix to a Service; use engine='traefik'")

    def take_routes(self, routes: Sequence[Route], refuse: Callable[[Route, str], None]) -> None:
        """Plain routes do not affect each other."""

    def check_annotations(self, annotations: Mapping[str, str], problems: Problems, ignored: list[str]) -> None:
        """ingress-nginx reads them all."""

    def guards_in(self, annotations: Mapping[str, str]) -> set[str]:
        return nginx_guards(annotations)

    def route_objects(self, route: Route) -> list[Object]:
        annotations = dict(NGINX_REDIRECT) if route.redirect else dict.fromkeys(NGINX_REDIRECT, "false")
        port = route.backend.port
        if port.port == HTTPS_PORT or (port.name or "").startswith("https"):  # the same rule that Traefik applies
            annotations[f"{_ANNOTATION}/backend-protocol"] = "HTTPS"
        return [ingress(route, self.settings.class_name, annotations)]

    def render(self, streams: Sequence[Stream], *, drain: bool) -> Values:
        values: dict[str, Any] = {"fullnameOverride": self.settings.name, "controller": self._controller(streams)}
        for stream in streams:
            values.setdefault(stream.protocol.lower(), {})[str(stream.port)] = stream.target
        values = merged(values, self.settings.values)
        config = values["controller"]["config"]
        values["controller"]["config"] = {
            key: _config_text(value) for key, value in config.items() if value is not None
        }
        return Values.for_chart(values)

    def _controller(self, streams: Sequence[Stream]) -> dict[str, Any]:
        settings, image = self.settings, self.settings.image
        # nginx reads $name as a variable. The controller's template defines this one, and an empty value removes.
        headers = {k: (text or "").replace("$", "${literal_dollar}") for k, text in settings.response_headers.items()}
        arguments = {"shutdown-grace-period": str(deployment.DRAIN_SECONDS)}
        if settings.addresses:
            # Not --publish-service: the controller exits if that does not exist, and it is applied after the release.
            arguments["publish-status-address"] = ",".join(settings.addresses)
        return {
            "kind": "Deployment",
            "containerName": container_name("controller", streams),
            "image": {
                "registry": image.registry,
                "image": image.image_name,
                "tag": image.tag or "latest",
                "digest": image.digest or "",  # the chart's own would override a changed tag
                **({"pullPolicy": image.pull_policy} if image.pull_policy else {}),
            },
            "replicaCount": settings.replicas,
            "resources": settings.resources.to_kubernetes(),
            "updateStrategy": settings.strategy(),
            "topologySpreadConstraints": settings.spread_constraints(self.selector),
            "hostNetwork": settings.host_network,
            "hostPort": {"enabled": settings.host_ports},
            "dnsPolicy": settings.dns_policy,
            "service": {"enabled": False},
            "ingressClass": settings.class_name,
            "ingressClassByName": True,
            "ingressClassResource": {
                "enabled": True,
                "name": settings.class_name,
                "default": settings.default_class,
                "controllerValue": self._controller_value,
            },
            "electionID": f"{settings.name}-leader",
            # While its pods are down, the webhook refuses Ingresses of every class. It is also CVE-2025-1974's way in.
            "admissionWebhooks": {"enabled": False},
            "extraArgs": arguments,
            "addHeaders": headers,
            # The controller does not watch the ConfigMap of headers, so a change must restart it.
            "podAnnotations": {Restart.HEADERS: short_hash(repr(sorted(headers.items())))} if headers else {},
            # As with Traefik: no limit and no header unless asked for, and a WebSocket may be idle.
            "config": {
                "proxy-body-size": str(settings.max_body_size or 0),
                "hsts": "false",
                "proxy-read-timeout": "3600",
                "proxy-send-timeout": "3600",
            },
        }


def _config_text(value: object) -> object:
    """Returns a setting as literal text.

    The chart would print a large number with an exponent, and run text as a template.
    """
    if isinstance(value, str):
        return value.replace("{{", '{{"{{"}}')
    return json.dumps(value) if isinstance(value, int) else value
