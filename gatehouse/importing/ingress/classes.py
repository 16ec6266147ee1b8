"""Decides which Ingresses are ingress-nginx's, and which of its controllers serves each."""

from constructs_lib.routing.foreign import NGINX
from gatehouse.importing.ingress.manifest import Ingress, Objects, flag, listed, text
from gatehouse.importing.ingress.old_controller import USUAL_CLASS, OldController


class Classes:
    def __init__(self, objects: Objects, old: dict[str, OldController], chosen: tuple[str, ...]) -> None:
        self._old, self._chosen = old, chosen
        documents = objects.of_kind("IngressClass")
        self._controllers = {each.name: text(each.get("spec", "controller")) for each in documents}
        key = "ingressclass.kubernetes.io/is-default-class"
        self.defaults = [each.name for each in documents if flag(text(each.get("metadata", "annotations", key)))]
        keys = ("ingressClassResource.default", "watchIngressWithoutClass", "extraArgs.watch-ingress-without-class")
        taking = [name for key in keys for name in old if flag(old[name].value(f"controller.{key}"))]
        self.takers = list(dict.fromkeys([*taking, *(name for name in self.defaults if name in old)]))
        """The controllers in the input that would get an Ingress with no class."""

    def of(self, ingress: Ingress, named: set[str]) -> str:
        """The class that an Ingress has, or would be given. `named` are the classes that other Ingresses name."""
        if ingress.class_name:
            return self._served_as(ingress.class_name)
        known = sorted(self._old) or sorted(name for name in named if self.is_nginx(name))
        return [*self.takers, *self.defaults, *self._chosen, *known * (len(known) == 1), USUAL_CLASS][0]

    def _served_as(self, name: str) -> str:
        """One controller may serve several classes, and its settings hold for them all."""
        for own, old in self._old.items() if name not in self._old and not self._chosen else ():
            is_alias = name in self._controllers and self._controllers[name] == self._controllers.get(own)
            also = listed(old.whole.get("controller.ingressClassResource.aliases"))
            if by_flag := old.value("controller.ingressClass"):  # the chart serves its IngressClass too
                also = [*also, by_flag, old.value("controller.ingressClassResource.name") or USUAL_CLASS]
            if is_alias or name in (old.flag("ingress-class"), *also):
                return own
        return name

    def is_nginx(self, name: str) -> bool | None:
        """None if the input does not say."""
        if self._chosen:
            return name in self._chosen
        if name in self._old:
            return True
        if name in self._controllers:
            controller = self._controllers[name]
            return "nginx" in controller and not controller.startswith("nginx.org/")
        return True if "nginx" in name else None


def has_nginx_annotations(ingress: Ingress) -> bool:
    return any(key.startswith(NGINX) for key in ingress.annotations)
