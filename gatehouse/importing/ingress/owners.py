"""Works out which class each file of settings is for. Where the input leaves that open, someone must decide."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from gatehouse.importing.cluster import CLUSTER
from gatehouse.importing.documents import Document, Place, dig
from gatehouse.importing.ingress.manifest import Keys, Objects, text, texts
from gatehouse.importing.ingress.old_controller import USUAL_CLASS, OldController, running_controllers

_CHART = "(ingress-nginx|nginx-ingress)"
_CONFIG_MAPS = {
    "config": re.compile(rf"nginx-configuration|nginx-load-balancer-.*conf|.*{_CHART}(-.*)?-controller"),
    "tcp": re.compile(rf"(.*-)?tcp-services|.*{_CHART}.*-tcp(-microk8s-conf)?"),
    "udp": re.compile(rf"(.*-)?udp-services|.*{_CHART}.*-udp(-microk8s-conf)?"),
}
_RELEASES = ("HelmRelease", "Application", "ApplicationSet", "HelmChart", "HelmChartConfig")
_RUNNING = ("Service", "Deployment", "DaemonSet")
# What else gives a HelmRelease its settings.
_OTHER_VALUES = (("valuesFrom",), ("postRenderers",), ("chart", "spec", "valuesFiles"), ("chart", "spec", "valuesFile"))
_GUARD_OF_EVERY_HOST = re.compile(
    r"(?<![/\w-])((white|allow|deny)list-source-range|global-auth-url|block-(cidrs|user-agents|referers)"
    r"|loadBalancerSourceRanges|enable-modsecurity|(http|server|location)-snippet)"
)
_NAME_IT = "name the class in controller.ingressClassResource.name, or pass only the files of one class, and --class"


@dataclass(frozen=True)
class Doubt:
    """Settings that may hold a guard of a controller, and that the controller may not have got."""

    place: Place
    text: str


class Owners:
    """`controllers` has the settings by class. `classes` are those that the Ingresses have."""

    def __init__(self, objects: Objects, classes: set[str], chosen: tuple[str, ...]) -> None:
        self._objects = objects
        self.controllers: dict[str, OldController] = {}
        self._doubts: list[tuple[str, Doubt]] = []  # each with its class, or with "" if it is about all
        self._sources: dict[tuple[str, str], Document] = {}
        for document, old in running_controllers(objects):
            if self._is_first(old.class_name, "controller", document):
                self.controllers[old.class_name] = old
        has_deployment = bool(self.controllers)  # which says what ConfigMaps are in use
        values = [(each, keys) for each in objects.documents if (keys := _values_in(each)) is not None]
        named = {*self.controllers, *filter(None, (_class_in(*each) for each in values))}
        self._candidates = sorted(set(chosen) if chosen and not named else classes | named) or [USUAL_CLASS]
        for document, keys in values:
            self._add_values(document, keys)
        for document in objects.of_kind("ConfigMap") if not has_deployment else ():
            if any("." in key for key in texts(document.get("data"))):  # it holds an app's files
                continue
            for role in (role for role, pattern in _CONFIG_MAPS.items() if pattern.fullmatch(document.name)):
                objects.used.append(document)
                if self._is_first(name := self._guess(document), f"{role} ConfigMap", document):
                    self._controller(name, document).add_map(role, document, "data")
        for old in self.controllers.values():
            old.add_named_maps(objects)
        self._doubt_repeats()
        files = [(document, _class_in(document, keys)) for document, keys in values if not document.kind]
        for (document, name), (_, later) in pairwise(each for each in files if each[1]):
            if name != later and name not in classes:
                text = f"may also be in {_called(document)}, whose class {name} has no Ingress; join them or omit them"
                self._doubts.append((later, Doubt(document.place, text)))

    def doubts(self, name: str) -> Iterator[Doubt]:
        """Why the controller of this class may lack a guard."""
        yield from (doubt for about, doubt in self._doubts if about in ("", name))
        old = self.controllers.get(name)
        if old is None and (other := next(iter(self.controllers.values()), None)):
            yield Doubt(other.place, f"are not in the input, though those of {other.class_name} are; pass them too")
        if old is None or not old.namespace:
            used = set(self._objects.used)
            for document in (each for each in self._objects.documents if each not in used and _may_be_settings(each)):
                fix = "pass the values of the ingress-nginx chart"
                fix += ", or use --from-cluster" * (document.place != CLUSTER)
                yield Doubt(document.place, f"may be in {_called(document)}, which is not read; {fix}")

    def _add_values(self, document: Document, keys: Keys) -> None:
        """As with `helm -f a -f b`, a later file of a class adds to the one before it."""
        self._objects.used.append(document)
        name = _class_in(document, keys) or self._guess(document)
        if document.kind and not self._is_first(name, "release", document):
            return
        old = self._controller(name, document)
        old.has_flags = True
        old.maps.setdefault("config", {})
        old.add_values("", document, *keys)
        if document.kind:
            for *above, key in _OTHER_VALUES:
                old.add_values(key, document, "spec", *above, key)

    def _doubt_repeats(self) -> None:
        """Of two objects with one name, only the last is read. The other may be its base, or a patch."""
        used = set(self._objects.used)
        for document in (each for each in self._objects.documents if each.kind in ("ConfigMap", *_RUNNING)):
            last = self._objects.find(*self._objects.key(document)) or document
            if last.value != document.value and (last in used or re.search(_CHART, document.name)):
                text = f"are in {_called(document)} twice; if one is a patch, import what `kustomize build` prints"
                self._doubts.append(("", Doubt(document.place, text)))

    def _controller(self, name: str, document: Document) -> OldController:
        return self.controllers.setdefault(name, OldController(document.place, name))

    def _guess(self, document: Document) -> str:
        """The class for settings that name none."""
        name = USUAL_CLASS if USUAL_CLASS in self._candidates else self._candidates[0]
        if self._candidates[1:]:
            text = f"may be in {_called(document)}, which names no class and was taken for {name}'s; {_NAME_IT}"
            self._doubts.append(("", Doubt(document.place, text)))
        return name

    def _is_first(self, name: str, role: str, document: Document) -> bool:
        first = self._sources.setdefault((name, role), document)
        if first.value != document.value:
            text = f"are those of {_called(first)}, and {_called(document)} has others; import each with its Ingresses"
            self._doubts.append((name, Doubt(document.place, text)))
        return first is document


def _values_in(document: Document) -> Keys | None:
    chart = document.get("spec", "chart", "spec", "chart") or document.get("spec", "chartRef", "name")
    if document.kind == "HelmRelease" and chart == "ingress-nginx":
        return "spec", "values"
    for keys in [(), ("ingress-nginx",)] if not document.kind else []:
        if any(isinstance(document.get(*keys, key), dict) for key in ("controller", "tcp", "udp")):
            return keys
    return None


def _class_in(document: Document, keys: Keys) -> str:
    """A release has all of its values, so the chart's default holds. A file may be one of several."""
    controller = document.get(*keys, "controller")
    name = text(dig(controller, "ingressClassResource", "name") or dig(controller, "ingressClass"))
    return name or USUAL_CLASS * bool(document.kind)


def _may_be_settings(document: Document) -> bool:
    if document.kind in _RUNNING:
        return bool(re.search(rf"{_CHART}(?!.*(admission|metrics|backend))", document.name))
    if document.kind not in ("", "ConfigMap", *_RELEASES):
        return False
    if not document.kind and any(dig(each, "controller") for each in document.value.values()):
        return True  # the values of a chart that has this one under an alias
    whole = repr(document.value)
    charts = re.findall(r"'(?:chart|path)': '([^']*)", whole) or [document.name] * (document.kind in _RELEASES)
    return any(re.search(_CHART, each) for each in charts) or bool(_GUARD_OF_EVERY_HOST.search(whole))


def _called(document: Document) -> str:
    name = "/".join(filter(None, (document.namespace, document.name)))
    return f"the {document.kind} {name}" if document.kind else f"the values at {document.place}"
