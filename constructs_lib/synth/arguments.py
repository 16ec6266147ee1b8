"""Checks the arguments that every construct takes."""

from collections.abc import Mapping
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import MAX_RELEASE_NAME_LENGTH, check_name, check_number
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.kube.image import Image
from constructs_lib.synth.cdk import TerraformBackend, TerraformOutput, TerraformProvider, refuse_both_packages
from constructs_lib.synth.site import Site


def place_of(scope: Construct, id: str) -> str:
    """Checks `scope` and `id`, and returns the path that the new construct will have."""
    if not isinstance(scope, Construct):
        raise ConfigError(f"{id}: scope is {shown(scope)}; pass the stack or the construct that this belongs to")
    if not isinstance(id, str) or not id:
        raise ConfigError(
            f"{scope.node.path or 'the app'}: id is {shown(id)}; give the new construct an id, as a string"
        )
    place = f"{scope.node.path}/{id}".lstrip("/")
    refuse_both_packages(place)
    return place


class Arguments(Problems):
    """Collects the mistakes in one construct's arguments. It runs first, so a refused construct adds nothing.

    `given` is the `locals()` of `kind`'s constructor. The type of every argument is checked here, and so are the
    values of `scope`, `id`, `name`, `namespace`, `depends_on` and `timeout`. `at_synth` lets a step of synth add it.
    """

    def __init__(
        self,
        kind: type,
        given: Mapping[str, Any],
        *,
        name_limit: int = MAX_RELEASE_NAME_LENGTH,
        dots: bool = False,
        at_synth: bool = False,
    ) -> None:
        self.scope: Construct = given["scope"]
        self.id: str = given["id"]
        place = place_of(self.scope, self.id)
        super().__init__(place)
        site = Site.find(self.scope)
        if site is None:
            raise ConfigError(f"{place}: its stack has no cluster; use a ClusterStack, or call cluster.attach(stack)")
        if not at_synth:
            site.coordinator.refuse_if_resolved(place)
        self.site, self.cluster = site, site.cluster
        self.name: str = self.id if given["name"] is None else given["name"]
        self.namespace: str = given["namespace"]
        self.warnings: list[str] = []
        self.check_types(kind, given)
        if self.scope.node.try_find_child(self.id) is not None:
            self.add(f"another construct here has the id {self.id!r}; change the id, and keep the name with name=")
        check_name(self, "name", self.name, limit=name_limit, dots=dots)
        check_name(self, "namespace", self.namespace)
        if "timeout" in given:
            check_number(self, "timeout", given["timeout"], 1)
        self.depends_on: list[Construct] = list(self.members("depends_on", given.get("depends_on", ())))
        for dependency in self.depends_on:
            if not isinstance(dependency, Construct):
                self.add(f"depends_on has {shown(dependency)}; list constructs or Terraform resources")
            elif dependency in self.scope.node.scopes:
                self.add(f"depends_on has {dependency.node.path or 'the app'}, which contains it; list its parts")
            elif dependency.node.root is not self.scope.node.root:
                self.add(f"depends_on has {dependency.node.path}, which is in another App; list constructs of this one")
            elif isinstance(dependency, TerraformBackend | TerraformOutput | TerraformProvider):
                self.add(f"depends_on has {dependency.node.path}, which Terraform cannot wait for; list a resource")

    def image(self, image: str | Image) -> Image:
        """Returns the image that the cluster runs. After a mistake it returns a stand-in, so the other checks go on."""
        if isinstance(image, str | Image):  # another type has been reported already
            with self.catching():
                return self.cluster.image(image)
        return Image(name="refused")
