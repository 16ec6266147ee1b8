"""The settings of one ingress-nginx, from its Helm values or from its Deployment, Service and ConfigMaps."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from constructs_lib.routing.foreign import NGINX
from gatehouse.importing.documents import Document, Place, dig
from gatehouse.importing.ingress.manifest import Keys, Objects, listed, only_texts, refuse_tokens, text, texts
from gatehouse.importing.ingress.notes import Setting

USUAL_CLASS = "nginx"
_PROGRAM = "/nginx-ingress-controller"
_MAPS = {"config": "configmap", "tcp": "tcp-services-configmap", "udp": "udp-services-configmap"}
# The values that are kept whole, as an argument takes them.
_WHOLE = ("nodeSelector", "tolerations", "service.annotations", "service.loadBalancerSourceRanges")


@dataclass
class OldController:
    """`values` has the chart's keys, such as "controller.replicaCount", also if they were read from objects."""

    place: Place
    class_name: str = USUAL_CLASS
    namespace: str = ""
    values: dict[str, Setting] = field(default_factory=dict)
    whole: dict[str, Any] = field(default_factory=dict)
    maps: dict[str, dict[str, Setting]] = field(default_factory=dict)
    """The keys of "config", "tcp", "udp", "addHeaders" and "proxySetHeaders"."""
    has_flags: bool = False
    """True if its command line is known."""

    def value(self, key: str) -> str:
        return self.values[key].text if key in self.values else ""

    def flag(self, name: str) -> str:
        return self.value(f"controller.extraArgs.{name}")

    @property
    def prefix(self) -> str:
        return f"{given}/" if (given := self.flag("annotations-prefix")) else NGINX

    def add_map(self, name: str, document: Document, *keys: str | int) -> None:
        found = self.maps.setdefault(name, {})
        for key, value in only_texts(document, *keys).items():
            found[key] = Setting(value, document.at(*keys, key))
            if document.get(*keys, key) is None:
                del found[key]

    def add_named_maps(self, objects: Objects) -> None:
        """Reads the ConfigMaps that its flags name, and then those of headers that its settings name."""
        namespace = self.namespace or objects.namespace
        for name, option in _MAPS.items():
            if found := objects.take("ConfigMap", namespace, self.flag(option)):
                self.add_map(name, found, "data")
            elif self.flag(option):
                self.values[f"--{option}"] = self.values[f"controller.extraArgs.{option}"]
        for name, key in (("addHeaders", "add-headers"), ("proxySetHeaders", "proxy-set-headers")):
            reference = self.maps.get("config", {}).get(key)
            if reference and (headers := objects.take("ConfigMap", namespace, reference.text)):
                self.add_map(name, headers, "data")
                del self.maps["config"][key]

    def add_values(self, name: str, document: Document, *keys: str | int) -> None:
        """As in Helm, a mapping adds to an earlier one, and null removes what is there."""
        refuse_tokens(document, *keys)
        value = document.get(*keys)
        is_flag = name.startswith("controller.extraArgs.")  # the chart writes one with no value as it is
        if value is None and not is_flag:
            self._remove(name)
        elif name in ("tcp", "udp", "controller.config", "controller.addHeaders", "controller.proxySetHeaders"):
            self.add_map(name.removeprefix("controller."), document, *keys)
        elif isinstance(value, dict) and name.removeprefix("controller.") not in _WHOLE:
            for key in value:
                self.add_values(f"{name}.{key}".lstrip("."), document, *keys, key)
        elif isinstance(value, dict | list):
            if isinstance(value, dict) and isinstance(earlier := self.whole.get(name), dict):
                value = {key: member for key, member in (earlier | value).items() if member is not None}
            self.whole[name], self.values[name] = value, Setting("..." if value else "", document.at(*keys))
        elif is_flag:
            self.values[name] = Setting(text(value) or "true", document.at(*keys))
        else:
            self.values[name] = Setting(text(value), document.at(*keys))

    def _remove(self, name: str) -> None:
        self.maps.get(name.removeprefix("controller."), {}).clear()
        for key in [each for each in self.values if f"{each}.".startswith(f"{name}.")]:
            del self.values[key]
            self.whole.pop(key, None)


def running_controllers(objects: Objects) -> Iterator[tuple[Document, OldController]]:
    for document in objects.of_kind("Deployment", "DaemonSet"):
        for index, container in enumerate(listed(document.get("spec", "template", "spec", "containers"))):
            if _PROGRAM in (*listed(dig(container, "command")), *listed(dig(container, "args"))):
                yield document, _from_workload(objects, document, index)


def _from_workload(objects: Objects, document: Document, index: int) -> OldController:
    pod: Keys = ("spec", "template", "spec")
    container = (*pod, "containers", index)
    old = OldController(document.place, namespace=document.namespace or objects.namespace, has_flags=True)
    objects.used.append(document)
    line = [text(each) for key in ("command", "args") for each in listed(document.get(*container, key))]
    for word, following in zip(line, [*line[1:], "-"], strict=True):
        if word.startswith("-"):
            name, equals, value = word.lstrip("-").partition("=")
            value = value if equals else "true" if following.startswith("-") else following
            value = value.replace("$(POD_NAMESPACE)", old.namespace)
            old.values[f"controller.extraArgs.{name}"] = Setting(value, document.at(*container, "args"))
    controller = old.flag("controller-class") or "k8s.io/ingress-nginx"
    classes = [each.name for each in objects.of_kind("IngressClass") if each.get("spec", "controller") == controller]
    named = old.flag("ingress-class") or USUAL_CLASS
    old.class_name = named if named in classes or not classes else classes[0]
    old.values["controller.kind"] = Setting(document.kind, document.place)
    old.add_values("controller.replicaCount", document, "spec", "replicas")
    old.add_values("controller.resources", document, *container, "resources")
    for key in ("hostNetwork", "nodeSelector", "tolerations", "priorityClassName"):
        old.add_values(f"controller.{key}", document, *pod, key)
    if any(dig(port, "hostPort") for port in listed(document.get(*container, "ports"))):
        old.values["controller.hostPort.enabled"] = Setting("true", document.at(*container, "ports"))
    if len(listed(document.get(*pod, "containers"))) > 1:
        old.values["controller.extraContainers"] = Setting("...", document.at(*pod, "containers"))
    mounts = listed(document.get(*container, "volumeMounts"))
    if any(text(dig(each, "mountPath")).startswith("/etc/nginx/") for each in mounts):
        old.values["controller.customTemplate"] = Setting("...", document.at(*container, "volumeMounts"))
    _add_service(objects, old, texts(document.get("spec", "template", "metadata", "labels")))
    return old


def _add_service(objects: Objects, old: OldController, labels: dict[str, str]) -> None:
    # The Service that it names is still its own when the selector has moved to the new pods.
    published = objects.find("Service", old.namespace, old.flag("publish-service"))
    services = [
        each
        for each in objects.of_kind("Service")
        if (each.namespace or objects.namespace) == old.namespace
        and (selector := texts(each.get("spec", "selector")))
        and (selector.items() <= labels.items() or each is published)
        and not each.name.endswith(("-admission", "-metrics"))
    ]
    services.sort(key=lambda each: each.get("spec", "type") != "LoadBalancer")
    old.values["controller.service.type"] = Setting("ClusterIP" if services else "NodePort", old.place)
    for service in services[:1]:
        objects.used.append(service)
        for key in (
            "type",
            "externalTrafficPolicy",
            "loadBalancerClass",
            "loadBalancerIP",
            "loadBalancerSourceRanges",
            "externalIPs",
        ):
            old.add_values(f"controller.service.{key}", service, "spec", key)
        old.add_values("controller.service.annotations", service, "metadata", "annotations")
        ports = listed(service.get("spec", "ports"))
        for name, key in (("http", "enableHttp"), ("https", "enableHttps")):
            usual = (name, 443 if name == "https" else 80)
            if ports and not any(
                dig(port, field) in usual for port in ports for field in ("name", "port", "targetPort")
            ):
                old.values[f"controller.service.{key}"] = Setting("false", service.at("spec", "ports"))
        for index, port in enumerate(ports):
            if dig(port, "port") == 443 and dig(port, "targetPort") in ("http", 80):
                old.add_values("controller.service.targetPorts.https", service, "spec", "ports", index, "targetPort")
    for service in services[1:]:
        old.values[f"Service {service.name}"] = Setting("...", service.place)
