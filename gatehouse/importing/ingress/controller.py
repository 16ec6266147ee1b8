"""The arguments of the new controller, and what its settings give each route."""

import ipaddress
import re
from contextlib import suppress
from typing import Any

from constructs_lib.checks.arguments import MAX_PORT, MAX_SUBDOMAIN_LENGTH, check_name
from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.ingress.limits import MAX_TIMEOUT
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import Protocol, ServicePort
from constructs_lib.synth.service_ref import ServiceRef
from gatehouse.importing.ingress import guards, shape
from gatehouse.importing.ingress.manifest import Objects, listed, number, texts, words
from gatehouse.importing.ingress.notes import Notes, may_be_secret
from gatehouse.importing.ingress.old_controller import OldController
from gatehouse.importing.ingress.remainder import TUNING, leave_unread
from gatehouse.importing.ingress.route import Redirect
from gatehouse.importing.ingress.services import port_number
from gatehouse.importing.ingress.snippets import HSTS, Snippet, headers_of, read_snippet, set_header
from gatehouse.importing.program import Program

_SERVICE, _FLAG = "controller.service.", "controller.extraArgs."
_HSTS_MAX_AGE = "31536000"  # hstsMaxAge in ingress-nginx
_KEPT_PORTS = (80, 443, 10254)
_CONFIG_TUNING = re.compile(
    rf"{TUNING.pattern}|allow-snippet-annotations|allow-cross-namespace-resources|annotations-risk-level"
    r"|annotation-value-word-blocklist|global-allowed-response-headers|strict-validate-path-type|limit-.*-status-code"
    r"|proxy-ssl-location-only|(worker|max-worker|upstream-keepalive|keep-alive|map-hash|server-name-hash|variables-hash"
    r"|proxy-headers-hash|client-header|large-client|http2-max|ssl-session|ssl-buffer|error-log)-?.*|server-tokens"
    r"|client-body-timeout|reuse-port|enable-underscores-in-headers|compute-full-forwarded-for"
)
# How the chart runs ingress-nginx itself. The new controller has its own.
_PLUMBING = re.compile(
    r"(global|rbac|serviceAccount|nameOverride|fullnameOverride|namespaceOverride|commonLabels|revisionHistoryLimit"
    r"|portNamePrefix|podSecurityPolicy|defaultBackend\.(?!enabled).*|controller\.(name|image|container\w+"
    r"|admissionWebhooks|election\w+|ingressClass\w*|\w+Probe|healthCheck\w+|lifecycle|publishService|allowSnippetAnnotations"
    r"|enableAnnotationValidations|enableMimalloc|updateStrategy|minReadySeconds|progressDeadlineSeconds|minAvailable"
    r"|maxUnavailable|unhealthyPodEvictionPolicy|terminationGracePeriodSeconds|dnsPolicy|podSecurityContext|affinity|topologySpreadConstraints"
    r"|metrics\.(?!serviceMonitor\.enabled|prometheusRule\.enabled).*|(autoscaling|keda|hostPort|service\.internal)\.(?!enabled).*"
    r"|service\.(appProtocol|ipFamil\w+|enableHttps?)|reportNodeInternalIp|extraArgs\.(election-id|controller-class"
    r"|ingress-class.*|publish-.*|validating-webhook.*|.*configmap|enable-metrics|v|shutdown-grace-period"
    r"|enable-annotation-validation|report-node-internal-ip-address)))(\..*)?"
)
# A Service annotation that names an address, a load balancer or a record, which the old Service holds.
_HELD = re.compile(r"(?i)external-dns|ips?$|ipv[46]$|eip|pip-name|address(es)?$|balancer-(name|id)$|hostname|dns-label")
# As engines/nginx_config.py writes a redirect.
_OWN_REDIRECT = re.compile(
    r'set \$gatehouse_request .*|if \(\$gatehouse_request ~ "\S*-(to-\w+) (.*)\$"\) \{ return (30[78]) "(.*)\$1"; \}'
)


def _is_private(addresses: str) -> bool:
    with suppress(ValueError):
        return any(ipaddress.ip_address(each).is_private for each in words(addresses))
    return False


class Controller:
    """`config` has the old controller's ConfigMap, and `values` its other settings."""

    def __init__(self, old: OldController, name: str, objects: Objects, program: Program) -> None:
        self.old, self.name, self.namespace = old, name, "edge"
        subject, config = f"controller {old.class_name}", dict(old.maps.get("config", {}))
        self.own_redirects: dict[str, Redirect] = {}
        """By the name of the port that stands for each."""
        if snippet := config.get("location-snippet"):
            for port, kept, status, url in (each for each in _OWN_REDIRECT.findall(snippet.text) if each[0]):
                self.own_redirects[port] = Redirect(url, status == "308", kept != ".*()", "location-snippet")
            config["location-snippet"] = type(snippet)(_OWN_REDIRECT.sub("", snippet.text), snippet.place)
        self.config = Notes(program, subject, old.place, config)
        self.values = Notes(program, subject, old.place, old.values)
        self.values.comments, self.values.undecided = self.config.comments, self.config.undecided
        self.arguments: dict[str, Any] = {}
        self._read_service()
        self._read_pods()
        self._read_proxies()
        self._read_route_settings()
        self.ports = [*self._ports(objects, "TCP"), *self._ports(objects, "UDP")]

    def _read_service(self) -> None:
        values, arguments = self.values, self.arguments
        if not self.old.has_flags:
            values.remark("The input does not say how clients reach the old controller, so this has node ports.")
            return
        kind = values.take(f"{_SERVICE}type") or "LoadBalancer"
        if not values.is_on(f"{_SERVICE}enabled", True):
            kind = "ClusterIP"
        if not values.is_on(f"{_SERVICE}external.enabled", True):
            values.leave(f"{_SERVICE}external.enabled", "is off; keep the new Service private too", guard=True)
        if kind in ("LoadBalancer", "ClusterIP"):
            arguments["service_type"] = kind
        if values.take(f"{_SERVICE}externalTrafficPolicy") == "Local" and kind != "ClusterIP":
            arguments["keep_client_address"] = True
        if (given := values.take(f"{_SERVICE}loadBalancerClass")) and kind == "LoadBalancer":
            arguments["load_balancer_class"] = given
        if "0.0.0.0/0" in listed(self.old.whole.get(name := f"{_SERVICE}loadBalancerSourceRanges")):
            values.take(name)
        values.take(name := f"{_SERVICE}annotations")
        for key, text in texts(self.old.whole.get(name)).items():
            if _HELD.search(key) or may_be_secret(key.rpartition("/")[2], text):
                reason = "which the old Service holds, or which may be a secret; add it when you switch"
                is_guard = bool(re.search("pool|private|internal", key)) or _is_private(text)
                values.leave(name, f"has {key}, {reason}", guard=is_guard)
            elif not re.match(r"((meta\.)?helm\.sh|kubectl\.kubernetes\.io|[^/]*(argoproj|cattle)\.io)/", key):
                arguments.setdefault("service_annotations", {})[key] = text
        for name in values.unread(
            *(_SERVICE + key for key in ("loadBalancerIP", "clusterIP", "nodePorts.", "externalIPs"))
        ):
            if name.endswith("loadBalancerIP") and _is_private(values.peek(name)):
                values.leave(name, "is private, and the old Service holds it; keep the new one private too", guard=True)
            else:
                values.leave(name, "belongs to the old Service while that runs; give it to the new one when you switch")
        for name, usual in {
            "ports.http": "80",
            "ports.https": "443",
            "targetPorts.http": "http",
            "targetPorts.https": "https",
        }.items():
            if values.take(_SERVICE + name) not in ("", usual):
                values.leave(_SERVICE + name, "cannot be set; the Service sends 80 to HTTP and 443 to HTTPS")

    def _read_pods(self) -> None:
        values, arguments = self.values, self.arguments
        if replicas := number(values.take("controller.replicaCount")):
            arguments["replicas"] = replicas
        if values.take("controller.kind") == "DaemonSet":
            values.leave("controller.kind", "is DaemonSet, and the new controller is a Deployment; set replicas=")
        for name, argument in (("hostNetwork", "host_network"), ("hostPort.enabled", "host_ports")):
            if values.is_on(f"controller.{name}"):
                values.leave(
                    f"controller.{name}", f"takes ports that the old pods hold; pass {argument}=True on other nodes"
                )
        keys = {
            "cpu": "requests.cpu",
            "memory": "requests.memory",
            "cpu_limit": "limits.cpu",
            "memory_limit": "limits.memory",
        }
        if amounts := {
            name: given for name, key in keys.items() if (given := values.take(f"controller.resources.{key}"))
        }:
            with values.trying("controller.resources"):
                arguments["resources"] = Resources(**amounts)
        for key in ("nodeSelector", "tolerations", "priorityClassName"):
            given = values.take(name := f"controller.{key}")
            if given and (value := self.old.whole.get(name, given)) != {"kubernetes.io/os": "linux"}:
                arguments.setdefault("pod_spec", {})[key] = texts(value) if isinstance(value, dict) else value
        if given := values.take(name := f"{_FLAG}default-ssl-certificate"):
            with values.trying(name):
                namespace, _, secret = given.partition("/")
                with Problems() as problems:
                    check_name(problems, "namespace", namespace)
                    check_name(problems, "default_tls", secret, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
                self.namespace, arguments["default_tls"] = namespace, secret
                values.remark("It is in the namespace of its default certificate, so keep that when the old one goes.")
        self.passes_through = values.is_on(f"{_FLAG}enable-ssl-passthrough") or not self.old.has_flags
        self.takes_classless = values.is_on("controller.watchIngressWithoutClass") | values.is_on(
            f"{_FLAG}watch-ingress-without-class"
        )
        self.takes_classless |= values.is_on("controller.ingressClassResource.default")
        scope = values.take("controller.scope.namespace")
        self.watches = values.take(f"{_FLAG}watch-namespace") or scope * values.is_on("controller.scope.enabled")
        if values.is_on("controller.scope.enabled") and not self.watches:
            text = "limits it to its own namespace; name that in controller.scope.namespace"
            values.leave("controller.scope.enabled", text, guard=True)
        values.take(f"{_FLAG}annotations-prefix")
        for name in values.unread("--"):
            values.leave(name, "names a ConfigMap that is not in the input; pass that too", guard=name == "--configmap")

    def _read_proxies(self) -> None:
        config, arguments = self.config, self.arguments
        by_protocol, given = config.is_on("use-proxy-protocol"), words(config.take("proxy-real-ip-cidr"))
        self.distrusts_proxies = False
        """True if it would take a proxy's address for the client's."""
        if not (by_protocol | config.is_on("use-forwarded-headers") | config.is_on("enable-real-ip")):
            return
        self.distrusts_proxies = True
        with config.trying("proxy-real-ip-cidr", guard=by_protocol):
            proxies = guards.ranges(given)
            if not proxies or any(each.endswith("/0") for each in proxies):
                also = ", with proxy_protocol=True" * by_protocol
                raise ConfigError(f"it trusts every peer; list your proxies in trusted_proxies={also}")
            if config.take("forwarded-for-header").lower() not in ("", "x-forwarded-for"):
                raise ConfigError("forwarded-for-header is set, and the new controller reads only X-Forwarded-For")
            arguments |= {"trusted_proxies": proxies} | ({"proxy_protocol": True} if by_protocol else {})
            self.distrusts_proxies = False

    def _read_route_settings(self) -> None:
        config, is_known = self.config, "config" in self.old.maps
        self.allow = guards.allow(config)
        self.body_size = shape.body_size(config) if config.peek("proxy-body-size") or not is_known else "1M"
        self.timeout = seconds if (seconds := shape.timeout(config)) != MAX_TIMEOUT else None
        self.redirects, self.forces_redirect = config.is_on("ssl-redirect", True), config.is_on("force-ssl-redirect")
        parts = [f"max-age={number(config.take('hsts-max-age') or _HSTS_MAX_AGE) or 0}"]
        parts += ["includeSubDomains"] * config.is_on("hsts-include-subdomains", True)
        self.hsts = "; ".join(parts + ["preload"] * config.is_on("hsts-preload")) * config.is_on("hsts", is_known)
        if is_known and not config.is_on("disable-access-log"):
            self.arguments["access_log"] = True
        self.snippets = [
            read_snippet(config, "server-snippet"),
            headers := Snippet(),
            read_snippet(config, "location-snippet"),
        ]
        for name in ("addHeaders", "proxySetHeaders"):
            for header, setting in self.old.maps.get(name, {}).items():
                set_header(config, name, headers, header, setting.text, request=name == "proxySetHeaders")
        for header in words(config.take("hide-headers")):
            set_header(config, "hide-headers", headers, header, "", request=False)
        if config.take("proxy-set-headers"):
            config.leave("proxy-set-headers", "names a ConfigMap that is not in the input; pass that too", guard=True)
        if any(each.redirect or each.allow for each in self.snippets):
            config.leave("a snippet", "redirects or lists addresses for every host; say that on each route", guard=True)

    def defaults(self) -> dict[str, Any]:
        """What its settings would give a route, for an input that has none."""
        found: dict[str, Any] = headers_of(self.snippets)
        found.update(max_body_size=self.body_size, timeout=self.timeout)
        if self.hsts:
            found["response_headers"] = {HSTS: self.hsts} | found["response_headers"]
        return {name: value for name, value in found.items() if value}

    def _ports(self, objects: Objects, protocol: Protocol) -> list[tuple[ServiceRef, int]]:
        found = []
        for port, setting in self.old.maps.get(protocol.lower(), {}).items():
            with self.config.trying(f"{protocol} port {port}", place=setting.place):
                parts = re.fullmatch(r"([^/:]+)/([^/:]+):([^/:]+)(?::(PROXY)?(?::(PROXY)?)?)?", setting.text.strip())
                if not parts or not (outer := number(port)) or outer > MAX_PORT:
                    raise ConfigError("it is not of the form PORT: NAMESPACE/SERVICE:PORT; correct it")
                if protocol == "TCP" and outer in _KEPT_PORTS:
                    raise ConfigError("the controller keeps that port for itself; use another")
                if not (inner := port_number(objects, parts[1], parts[2], number(parts[3]) or parts[3])):
                    raise ConfigError("the number of the Service's port is not in the input; pass the Service too")
                found.append((ServiceRef(parts[2], parts[1], [ServicePort(inner, protocol)]), outer))
                if parts[5]:
                    text = "sends the app a PROXY header, which expose cannot; a client could now send its own"
                    self.config.leave(f"{protocol} port {port}", text, guard=True, place=setting.place)
                elif protocol == "TCP" and bool(parts[4]) != ("proxy_protocol" in self.arguments):
                    text = (
                        "differs from HTTP in its PROXY header, which the new controller expects on all ports or none"
                    )
                    self.config.leave(f"{protocol} port {port}", text, place=setting.place)
        return sorted(found, key=lambda each: each[1])

    def finish(self) -> None:
        """Call this after the routes have read their settings."""
        leave_unread(self.config, self.config.unread(), _CONFIG_TUNING)
        names = self.values.unread()
        plumbing = [
            name
            for name in names
            if _PLUMBING.fullmatch(name)
            and not (name.startswith(f"{_SERVICE}enable") and self.values.peek(name) == "false")
        ]
        for name in (each for each in plumbing if not each.startswith(_FLAG)):
            short = name.removeprefix("controller.").partition(".")[0]
            self.config.program.change("These say how ingress-nginx itself runs; the new controller has its own", short)
        leave_unread(self.values, [name for name in names if name not in plumbing])
