"""A claim that outlives the code that declared it."""

from collections.abc import Sequence
from typing import Any, Literal

from constructs import Construct

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name, release_name
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import KEEP
from constructs_lib.kube.quantity import check_bytes
from constructs_lib.synth.adoption import Adoption
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.component import Component
from constructs_lib.synth.release import Release

AccessMode = Literal["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"]


class Volume(Component):
    """A PersistentVolumeClaim that keeps its data when the construct is renamed, removed or destroyed.

    To delete the claim and its data, deploy once with `retain=False`, then remove it or destroy the stack.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        name: The claim's name. A Volume with the same name finds the same data again.
        size: Its size, such as "1Gi".
        access_mode: "ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany" or "ReadOnlyMany". Default: "ReadWriteOnce".
        storage_class: Its storage class. Default: the Cluster's `storage_class`, or else the cluster's default class.
        retain: Whether the claim stays when the construct is removed. Default: True.
        adopt: Takes over a claim that Helm or kubectl made, after synth has checked that this is safe. Default: False.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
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
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(Volume, locals(), name_limit=MAX_SUBDOMAIN_LENGTH, dots=True) as arguments:
            if name is None:
                arguments.add("name is required: if it came from the id, a rename would start on an empty volume")
            check_bytes(arguments, "size", size)
            if storage_class is None:
                storage_class = arguments.cluster.storage_class
            if storage_class and not is_token(storage_class):
                check_name(arguments, "storage_class", storage_class, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
        self._start(arguments)
        self.access_mode = access_mode
        # Not atomic: that waits for the claim to bind, which may need a pod, and deletes it on failure despite `keep`.
        adopting = {"wait": False, "upgrade_install": True, "take_ownership": True}
        release = Release(self, release_name("volume", name), "volume", adopting)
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
        release.set_objects([claim])
        if adopt:
            self._at_synth(lambda: self._check_adoption(claim))

    def _check_adoption(self, claim: dict[str, Any]) -> None:
        if Adoption.is_possible(self._site):
            adoption = Adoption(self._site, self.namespace)
            adoption.of_claim(claim)
            adoption.finish()
