"""ingress-nginx, as values of its official chart."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from constructs_lib.checks.arguments import LABEL, short_hash
from constructs_lib.checks.errors import Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import Restart, nginx_selector
from constructs_lib.ingress.engines import nginx_config, nginx_paths, nginx_refusals, nginx_routes
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.engines.nginx_annotations import Policy, check_annotations
from constructs_lib.ingress.engines.nginx_pods import pod_values
from constructs_lib.ingress.neighbours import Neighbour
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.settings import HTTP_PORT, HTTPS_PORT, Settings
from constructs_lib.ingress.stream import Stream, container_name
from constructs_lib.kube.admission import misses_cluster_dns
from constructs_lib.kube.chart import Chart, check_chart
from constructs_lib.kube.escaping import Encoder
from constructs_lib.kube.merging import merged
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.routing.foreign import nginx_guards
from constructs_lib.routing.paths import Path
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.claims import CLUSTER_WIDE_OBJECT, Claim, Unique
from constructs_lib.synth.values import Values

CHART = Chart.repository("https://kubernetes.github.io/ingress-nginx", "ingress-nginx", "4.15.1")
_METRICS_PORT = 10254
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
        self._routes: Sequence[Route] = ()
        self._regexes: dict[str, dict[Path, str]] = {}  # by host

    @property
    def release_name(self) -> str:
        return self.settings.name

    @property
    def selector(self) -> dict[str, str]:
        return nginx_selector(self.release_name)

    def check(self, problems: Arguments, warnings: list[str]) -> None:
        if problems.cluster.openshift:
            self._keep_ids(warnings)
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
        if self.settings.trusted_proxies:
            for key in sorted(controller.get("config", {}).keys() & set(nginx_config.CLIENT_ADDRESS_KEYS)):
                problems.add(f"values has controller.config.{key}, which trusted_proxies= decides; remove one of them")
        if not problems.found:
            with problems.catching():
                pod_values(self.settings, list(_KEPT))

    def _keep_ids(self, warnings: list[str]) -> None:
        """Only the user 101 can write the image's folders, so the controller cannot run with an assigned id."""
        settings = self.settings
        self.settings = replace(settings, pod_spec=deployment.keeping_ids(settings.pod_spec, openshift=True))
        constraint = "privileged" if settings.on_host else "nonroot-v2"
        warnings.append(
            "the image of ingress-nginx runs only as the user 101, which OpenShift's restricted-v2 refuses; use "
            f"engine='traefik', or run: oc adm policy add-scc-to-user {constraint} "
            f"-n {settings.namespace} -z {settings.name}"
        )

    def claims(self) -> list[Claim]:
        role = str(self.settings.values.get("fullnameOverride", self.settings.name))
        return [_CONTROLLER_VALUE(self._controller_value), CLUSTER_WIDE_OBJECT("ClusterRole", role)]

    def check_route(self, route: Route, problems: Problems) -> None:
        problems.add(*nginx_refusals.of_route(route, self.settings, Policy.of(self.settings)))

    def take_routes(self, routes: Sequence[Route], refuse: Callable[[Route, str], None]) -> None:
        self._routes = routes
        by_host: dict[str, list[Route]] = {}
        for route in routes:
            by_host.setdefault(route.host, []).append(route)
        self._regexes = {host: nginx_paths.host_regexes(group) for host, group in by_host.items()}
        for route, message in nginx_refusals.of_routes(routes, self.settings):
            refuse(route, message)
        for route in routes:
            if len(self._regex(route) or "") > nginx_paths.MAX_LENGTH:
                limit = nginx_paths.MAX_LENGTH
                refuse(route, f"as a regular expression for nginx, its path has over {limit} characters; shorten it")

    def _regex(self, route: Route) -> str | None:
        return self._regexes.get(route.host, {}).get(route.path)

    def check_raw_paths(self, raw: Sequence[Neighbour]) -> Iterator[str]:
        for each in raw:
            for route in (route for route in self._routes if route.host == each.host):
                by_length = self._regex(route) or (each.path.match == "regex" and not route.is_plain)
                written = self._regex(route) or route.path.text
                if by_length and (message := nginx_refusals.of_raw_path(each, route, written)):
                    yield message
                    break

    def route_warnings(self) -> Iterator[str]:
        for route in self._routes:
            if message := nginx_refusals.of_path(route):
                yield f"{route.call}: {message}"
        settings = self.settings
        by_node_port = settings.node_ports and not (settings.load_balancer or settings.on_host)
        if by_node_port and not all(settings.node_ports or ()) and any(route.redirect for route in self._routes):
            yield (
                "ingress-nginx redirects to HTTPS on the port 443, also for a client that came by a node port; "
                "if clients use node ports, pass both http_node_port= and https_node_port="
            )

    def check_annotations(self, annotations: Mapping[str, str], problems: Problems, ignored: list[str]) -> None:
        check_annotations(annotations, Policy.of(self.settings), problems, ignored)

    def guards_in(self, annotations: Mapping[str, str]) -> set[str]:
        return nginx_guards(annotations)

    def route_objects(self, route: Route) -> list[Object]:
        return nginx_routes.route_objects(route, self.settings, self._regex(route))

    def render(self, streams: Sequence[Stream], *, drain: bool) -> Values:
        values: dict[str, Any] = {"fullnameOverride": self.settings.name, "controller": self._controller(streams)}
        for stream in streams:
            decodes = ":PROXY" * (self.settings.proxy_protocol and stream.protocol == "TCP")
            values.setdefault(stream.protocol.lower(), {})[str(stream.port)] = stream.target + decodes
        listens = [*_KEPT, *(stream.port for stream in streams if stream.protocol == "TCP")]
        values = merged(values, pod_values(self.settings, listens))
        values = merged(values, self.settings.values)
        if misses_cluster_dns(values["controller"]):  # `values` has put it on the node's network
            values["controller"]["dnsPolicy"] = "ClusterFirstWithHostNet"
        config = nginx_config.config(self.settings, self._routes)
        values["controller"]["config"] = {
            key: _config_text(value) for key, value in config.items() if value is not None
        }
        return Values.for_chart(values)

    @property
    def _serves_metrics(self) -> bool:
        settings = self.settings
        if settings.metrics is None:  # on its node's network, the port is open to whoever reaches the node
            return not settings.host_network and "metrics" not in nginx_config.given_values(settings, "controller")
        return settings.metrics

    def _controller(self, streams: Sequence[Stream]) -> dict[str, Any]:
        settings, image = self.settings, self.settings.image
        # nginx reads $name as a variable. The controller's template defines this one, and an empty value removes.
        headers = {k: (text or "").replace("$", "${literal_dollar}") for k, text in settings.response_headers.items()}
        arguments = {"shutdown-grace-period": str(deployment.DRAIN_SECONDS)}
        if settings.addresses:
            # Not --publish-service: the controller exits if that does not exist, and it is applied after the release.
            arguments["publish-status-address"] = ",".join(settings.addresses)
        if settings.default_tls:
            arguments["default-ssl-certificate"] = f"{settings.namespace}/{settings.default_tls}"
        if any("passthrough" in route.behaviour for route in self._routes):
            arguments["enable-ssl-passthrough"] = "true"
        # The controller does not watch the ConfigMap of headers, so a change must restart it.
        annotations: dict[str, str] = {Restart.HEADERS: short_hash(repr(sorted(headers.items())))} if headers else {}
        metrics: dict[str, Any] = {}
        if self._serves_metrics:
            annotations |= {"prometheus.io/scrape": "true", "prometheus.io/port": str(_METRICS_PORT)}
            metrics = {"metrics": {"enabled": True, "service": {"enabled": False}}}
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
            "podAnnotations": annotations,
            **metrics,
        }


def _config_text(value: object) -> object:
    """Returns a setting as literal text.

    The chart would print a large number with an exponent, and run text as a template.
    """
    if isinstance(value, str):
        return value.replace("{{", '{{"{{"}}')
    return json.dumps(value) if isinstance(value, int) else value
