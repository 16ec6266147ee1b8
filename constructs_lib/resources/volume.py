"""A claim that outlives the code that declared it."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from constructs import Construct

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name, release_name
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import KEEP
from constructs_lib.kube.quantity import check_bytes
from constructs_lib.synth.adoption import Adoption
from constructs_lib.synth.component import Arguments, Dependency
from constructs_lib.synth.release import ReleasedComponent

AccessMode = Literal["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"]


class Volume(ReleasedComponent):
    """A PersistentVolumeClaim. It stays when it is renamed, removed or destroyed, and `name` finds it again.

    To delete it and its data, deploy once with `retain=False`, then remove it or destroy the stack.
    Without `storage_class` it has the Cluster's, or else the cluster's default.
    `adopt` is for a claim that Helm or kubectl made: synth then checks that it is there, and can be taken over.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        namespace: str,
        size: str,
        access_mode: AccessMode = "ReadWriteOnce",
        storage_class: str | None = None,
        retain: bool = True,
        adopt: bool = False,
        depends_on: Sequence[Dependency] = (),
    ) -> None:
        with Arguments(
            scope, id, name=name, namespace=namespace, depends_on=depends_on, name_limit=MAX_SUBDOMAIN_LENGTH, dots=True
        ) as arguments:
            if name is None:
                arguments.add("name is required: if it came from the id, a rename would start on an empty volume")
            arguments.typed("retain", retain, bool)
            arguments.typed("adopt", adopt, bool)
            check_bytes(arguments, "size", size)
            arguments.choice("access_mode", access_mode, get_args(AccessMode))
            if storage_class is None:
                storage_class = arguments.site.cluster.storage_class
            if storage_class and not is_token(storage_class):
                check_name(arguments, "storage_class", storage_class, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
        super().__init__(arguments)
        self.access_mode = access_mode
        # Not atomic: that waits for the claim to bind, which may need a pod, and deletes it on failure despite `keep`.
        adopting = {"wait": False, "upgrade_install": True, "take_ownership": True}
        self._add_release(release_name("volume", name), "volume", {**self._site.objects_chart(), **adopting})
        claim: dict[str, Any] = {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "annotations": KEEP if retain else {}},
            "spec": {
                "accessModes": [access_mode],
                "resources": {"requests": {"storage": size}},
                **({} if storage_class is None else {"storageClassName": storage_class}),
            },
        }
        self._set_objects([claim])
        if adopt and Adoption.is_possible():
            self._site.coordinator.at_synth(self, lambda: self._check_adoption(claim))

    def _check_adoption(self, claim: dict[str, Any]) -> None:
        adoption = Adoption(self._site, self.namespace)
        adoption.of_claim(claim)
        adoption.finish()
