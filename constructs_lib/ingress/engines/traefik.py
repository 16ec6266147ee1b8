"""Traefik, as plain objects. It needs no CRDs."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from constructs_lib import contract
from constructs_lib.checks.errors import Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.ingress.engines import traefik_config as config
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.engines.ingress_object import ingress
from constructs_lib.ingress.engines.traefik_values import RawValues, names_in, priority_of
from constructs_lib.ingress.neighbours import Neighbour
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.settings import HTTP_PORT, HTTPS_PORT
from constructs_lib.ingress.stream import Stream, container_name
from constructs_lib.ingress.text import known
from constructs_lib.kube.escaping import Encoder
from constructs_lib.kube.merging import merged
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import Behaviour
from constructs_lib.routing.paths import Path, covers
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.values import Values

_RBAC = "rbac.authorization.k8s.io"
_NETWORKING = "networking.k8s.io"
_EDIT_IN_PLACE = "acme.cert-manager.io/http01-edit-in-place"
_LOADED_PATH = "/loaded"
_ROUTER_RESOURCES = Resources(cpu="10m", memory="48Mi")
_READ = ["get", "list", "watch"]
_RULES = [
    {"apiGroups": [""], "resources": ["nodes", "secrets", "services"], "verbs": _READ},
    {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": _READ},
    {"apiGroups": [_NETWORKING], "resources": ["ingressclasses", "ingresses"], "verbs": _READ},
    {"apiGroups": [_NETWORKING], "resources": ["ingresses/status"], "verbs": ["update"]},
]


class Traefik(Engine):
    name = "traefik"
    default_image = "docker.io/library/traefik:v3.7.13"
    kept_ports = {"TCP": frozenset({HTTP_PORT, HTTPS_PORT, traefik.PROBE_PORT}), "UDP": frozenset()}  # noqa: RUF012

    @property
    def release_name(self) -> str:
        return f"{self.settings.name}-traefik"

    @property
    def selector(self) -> dict[str, str]:
        return contract.selector(contract.TRAEFIK, self.settings.name)

    @property
    def _raw(self) -> RawValues:
        return RawValues(self.settings.values, config.own_middlewares(self.settings))

    def check(self, problems: Arguments, warnings: list[str]) -> None:
        settings = self.settings
        with problems.catching():
            Encoder().encode(settings.values, "values")
        if settings.controller_value == traefik.STOCK_CONTROLLER:
            warnings.append(
                f"with controller_value {traefik.STOCK_CONTROLLER}, another Traefik in the cluster, such as that of "
                "k3s, also serves this controller's routes, even private ones; leave it out"
            )
        elif settings.controller_value not in (None, traefik.OWN_CONTROLLER):
            problems.add(
                f"controller_value is {shown(settings.controller_value)}, but only ingress-nginx takes a value of "
                "your own; leave it out, as class_name keeps controllers apart"
            )
        if self.chart is not None:
            problems.add("chart is for the engine ingress-nginx, and Traefik uses none; leave it out")
        self.check_keys(problems, ("static", "dynamic", "pod_spec"))
        openshift = problems.cluster.openshift
        if deployment.keeping_ids(settings.pod_spec, openshift=openshift) and "pod_spec" in settings.values:
            problems.add("values has pod_spec, and so has the controller; move it all into pod_spec=")
        self._pod_spec = settings.pod_spec
        if "pod_spec" in settings.values:
            self._pod_spec = deployment.checked_pod_spec(problems, settings.values["pod_spec"])
        # On its node's network, only root can open the ports 80 and 443.
        self._own_pod_spec = deployment.keeping_ids(self._pod_spec, openshift=openshift and settings.host_network)
        for key in ("static", "dynamic"):
            if not isinstance(section := settings.values.get(key, {}), Mapping):
                problems.add(f"values[{key!r}] is {shown(section)}; pass a dict of Traefik's {key} configuration")
            elif key == "static" and is_token(json.dumps(section, default=str, skipkeys=True)):
                problems.add("values['static'] has a CDKTF token, which that file cannot quote; write the value itself")
        if not problems.found:
            is_known = settings.image.tag == self.default_image.rpartition(":")[2]
            self._raw.check(problems, problems.add if is_known else warnings.append)
        if settings.max_body_size:
            warnings.append(
                "Traefik enforces max_body_size by buffering whole requests and responses, so server-sent events and "
                "gRPC streams stall; route_defaults=RouteDefaults(max_body_size=...) sets a limit that does not"
            )

    def check_route(self, route: Route, problems: Problems) -> None:
        for key in route.annotations:
            if key.startswith(traefik.ROUTER) and key != traefik.MIDDLEWARES:
                problems.add(
                    f"annotations has {key}, but Gatehouse arranges a route's routers itself; of Traefik's "
                    f"annotations it takes only {traefik.MIDDLEWARES}, so write a raw Ingress for that one"
                )
            elif key == _EDIT_IN_PLACE:
                problems.add(f"with {key}, cert-manager would rewrite this route; remove it, as HTTP-01 works without")
            elif key == traefik.MIDDLEWARES and "passthrough" in route.behaviour:
                problems.add(f"with Passthrough the controller cannot read requests; remove {key}")
            elif key == traefik.MIDDLEWARES:
                known(problems, f"annotations[{key!r}]", route.annotations[key])

    def take_routes(self, routes: Sequence[Route], refuse: Callable[[Route, str], None]) -> None:
        wildcards = [route for route in routes if route.host.startswith("*")]
        for route in (route for route in routes if "passthrough" in route.behaviour):
            for wild in (wild for wild in wildcards if covers(wild.host, route.host)):
                refuse(route, f"Traefik would end its TLS for {wild.host}, from {wild.call}; use a host outside that")

    def check_annotations(self, annotations: Mapping[str, str], problems: Problems, ignored: list[str]) -> None:
        self._raw.check_annotations(annotations, problems, ignored)

    def guards_in(self, annotations: Mapping[str, str]) -> set[str]:
        return self._raw.guards_of(names_in(annotations))

    def priority(self, host: str, path: Path, raw: Mapping[str, str] | None = None) -> int:
        return priority_of(host, path, raw)

    def raw_routes(self) -> list[Neighbour]:
        return list(self._raw.routes())

    def completed(self, route: Route) -> Route:
        """The router serves a route with middlewares too, as Traefik would give a broken one to a shorter path."""
        names = names_in(route.annotations)
        behaviour: Behaviour = {**route.behaviour, "middlewares": names}
        return replace(route, behaviour=behaviour) if names else route

    def route_objects(self, route: Route) -> list[Object]:
        if route.is_plain:
            annotations = dict(contract.TRAEFIK_REDIRECT) if route.redirect else {}
            if route.host.startswith("*"):
                annotations[f"{traefik.ROUTER}.priority"] = str(traefik.wildcard_priority(route.path.text))
        else:
            # Traefik cannot read the behaviour, so it must never serve this Ingress itself. It loads the certificate.
            annotations = {
                f"{traefik.ROUTER}.entrypoints": traefik.PROBE,
                traefik.MIDDLEWARES: f"{traefik.CLOSED}@file",
            }
        objects = [ingress(route, self.settings.class_name, annotations)]
        if route.needs_service:
            spec = {"clusterIP": "None", "ports": [{"port": route.backend.port.port}]}
            metadata = {"name": route.backend.name, "labels": contract.ROUTE_LABELS}
            objects.append({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
        return objects

    def backend_key(self, route: Route) -> str:
        backend = route.backend
        return re.sub("-+", "-", f"{backend.namespace}-{backend.name}-{backend.port.name or backend.port.port}")

    def render(self, streams: Sequence[Stream], *, drain: bool) -> Values:
        settings, files = self.settings, config.files(self.settings, streams)
        config_map, volume = deployment.mounted_files(settings.name, self.selector, files)
        program, program_volume = self._program()
        live = {"name": "routes", "emptyDir": {"medium": "Memory"}}  # it holds password hashes and a private key
        volumes = [volume, {"name": "tmp", "emptyDir": {}}, program_volume, live]
        ours = {**self._pod(streams), "volumes": volumes}
        spec = deployment.with_pod_spec(
            ours, self._own_pod_spec, listens=[traefik.PROBE_PORT, config.classes_port(streams)]
        )
        scraping = {"prometheus.io/scrape": "true", "prometheus.io/port": str(traefik.PROBE_PORT)}
        pods = deployment.deployment(
            settings.name,
            self.selector,
            spec,
            replicas=settings.replicas,
            annotations=deployment.token_annotations(files) | (scraping if config.serves_metrics(settings) else {}),
            strategy=settings.strategy(),
        )
        objects = [config_map, pods, deployment.disruption_budget(settings.name, self.selector, 1)]
        objects += [*self._access(), self._class(), *self._probe_route()]
        if drain:
            version_only = {**deployment.container("traefik", settings.image, settings.resources), "args": ["version"]}
            objects.append(deployment.drain_hook(settings.name, version_only, self._pod_spec))
        return Values.for_objects(objects).with_program(program).replacing_classes()

    def _program(self) -> tuple[Object, Object]:
        """The ConfigMap with the router's source, and the volume that lays it out as a package."""
        name, files = self.settings.name + contract.ROUTER_PROGRAM, config.program()
        config_map, volume = deployment.mounted_files(name, self.selector, list(files.values()))
        paths = {file.name: path for path, file in files.items()}
        for item in volume["configMap"]["items"]:
            item["path"] = paths.get(item["key"], item["path"])
        return config_map, {**volume, "name": "program"}

    def _pod(self, streams: Sequence[Stream]) -> Object:
        settings = self.settings
        ports = [("http", HTTP_PORT, "TCP"), ("https", HTTPS_PORT, "TCP")]
        ports += [(stream.name, stream.port, stream.protocol) for stream in streams]
        ping = {"httpGet": {"path": "/ping", "port": traefik.PROBE_PORT}}
        name, dynamic = container_name(contract.TRAEFIK, streams), traefik.DYNAMIC_FILE
        main: Object = {
            **deployment.container(name, settings.image, settings.resources, readOnlyRootFilesystem=True),
            "args": [f"--configFile={traefik.FOLDER}/{config.STATIC_FILE}"],
            "ports": [
                {"name": name, "containerPort": port, "protocol": protocol}
                | ({"hostPort": port} if settings.host_ports else {})
                for name, port, protocol in ports
            ],
            "volumeMounts": [
                {"name": "config", "mountPath": traefik.FOLDER, "readOnly": True},
                {"name": "routes", "mountPath": traefik.LIVE_FOLDER},
                # Traefik reads only one folder. A file that is mounted alone never changes under a running pod, so a
                # change comes with new pods, and a failed one leaves the old pods alone.
                {
                    "name": "config",
                    "mountPath": f"{traefik.LIVE_FOLDER}/{dynamic}",
                    "subPath": dynamic,
                    "readOnly": True,
                },
                {"name": "tmp", "mountPath": "/tmp"},
            ],
            **deployment.probes(ping, ping),
        }
        main["startupProbe"]["httpGet"] = {"path": _LOADED_PATH, "port": traefik.PROBE_PORT}
        pod = {
            **deployment.pod(main),
            "initContainers": [self._router()],
            "serviceAccountName": settings.name,
            "automountServiceAccountToken": True,
            "dnsPolicy": settings.dns_policy,
            "topologySpreadConstraints": settings.spread_constraints(self.selector),
        }
        if settings.host_network:
            # A pod may not lower the node's limit on ports, and the image gives the capability to no user but root.
            pod["hostNetwork"] = True
            pod["securityContext"] |= {"runAsNonRoot": False, "runAsUser": 0}
            main["securityContext"]["capabilities"]["add"] = ["NET_BIND_SERVICE"]
        else:
            pod["securityContext"]["sysctls"] = [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]
        return pod

    def _router(self) -> Object:
        """An init container that keeps running, so that it outlives a Traefik that is draining."""
        image, ready = self.settings.router_image, {"path": traefik.READY_PATH, "port": traefik.PROBE_PORT}
        return {
            **deployment.container(contract.ROUTER, image, _ROUTER_RESOURCES, readOnlyRootFilesystem=True),
            "restartPolicy": "Always",
            "workingDir": "/app",
            "command": ["python3", "-B", "-m", config.ROUTER_MODULE],
            "volumeMounts": [
                {"name": "config", "mountPath": traefik.FOLDER, "readOnly": True},
                {"name": "program", "mountPath": "/app", "readOnly": True},
                {"name": "routes", "mountPath": traefik.LIVE_FOLDER},
            ],
            "readinessProbe": deployment.probes({"httpGet": ready}, {})["readinessProbe"],
        }

    def _object(self, api_version: str, kind: str, name: str, **fields: object) -> Object:
        return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": self.selector}, **fields}

    def _access(self) -> list[Object]:
        name, namespace = self.settings.name, self.settings.namespace
        role = f"gatehouse:{namespace}:{name}"
        binding = {
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }
        return [
            self._object("v1", "ServiceAccount", name),
            self._object(f"{_RBAC}/v1", "ClusterRole", role, rules=_RULES),
            self._object(f"{_RBAC}/v1", "ClusterRoleBinding", role, **binding),
        ]

    def _class(self) -> Object:
        spec = {"controller": self.settings.controller_value or traefik.OWN_CONTROLLER}
        item = self._object(f"{_NETWORKING}/v1", "IngressClass", self.settings.class_name, spec=spec)
        if self.settings.default_class:
            item["metadata"]["annotations"] = {"ingressclass.kubernetes.io/is-default-class": "true"}
        return item

    def _probe_route(self) -> list[Object]:
        """Traefik answers /ping before it has read any Ingress, and would give clients a 404.

        So a new pod must first answer a path that only this Ingress provides, by redirecting to /ping.
        """
        name = f"{self.settings.name}-probe"
        backend = {"service": {"name": name, "port": {"number": HTTP_PORT}}}
        rule = {"http": {"paths": [{"path": _LOADED_PATH, "pathType": "Exact", "backend": backend}]}}
        spec = {"ingressClassName": self.settings.class_name, "rules": [rule]}
        probe = self._object(f"{_NETWORKING}/v1", "Ingress", name, spec=spec)
        probe["metadata"]["annotations"] = {
            f"{contract.TRAEFIK_ROUTER}.entrypoints": contract.TRAEFIK_PROBE,
            f"{contract.TRAEFIK_ROUTER}.middlewares": f"{traefik.TO_PING}@file",
        }
        service = self._object("v1", "Service", name, spec={"clusterIP": "None", "ports": [{"port": HTTP_PORT}]})
        return [merged(each, {"metadata": {"labels": contract.Helper.PROBE.labels}}) for each in (probe, service)]
