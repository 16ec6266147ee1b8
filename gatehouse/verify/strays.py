"""Finds the Ingresses that one of our controllers serves, but that the code does not declare."""

import shlex
from collections.abc import Iterator, Sequence

from constructs_lib.checks.arguments import release_name
from constructs_lib.contract import REMOVED_STACK_STEPS, ROUTE_LABELS, DeclaredIngress
from gatehouse.project import DeclaredStack
from gatehouse.review.documents import at, mapping
from gatehouse.review.judge import printable
from gatehouse.review.objects import RELEASE
from gatehouse.verify.components import ResourceResult
from gatehouse.verify.declared import users_own
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.objects import is_served_by, is_solver, paths_of
from gatehouse.verify.problem import Problem, ProblemKind
from gatehouse.verify.wildcards import matches


class Owners:
    """Knows which Ingresses and releases the stacks of one cluster declare."""

    def __init__(self, live: LiveCluster, stacks: Sequence[DeclaredStack], results: Sequence[ResourceResult]) -> None:
        self._live = live
        self.stacks = [s for s in stacks if (s.kubeconfig, s.context) == (live.stack.kubeconfig, live.stack.context)]
        self._results = [result for result in results if result.resource.stack in self.stacks]
        self.copies = {name for stack in self.stacks for name in stack.declared.get("copies", ())}
        """The objects that a stack may keep after their routes have moved to another."""

    def undeclared(self, controller: DeclaredIngress) -> Iterator[Problem]:
        released = {key for result in self._results for key in result.objects or ()}
        for ingress in self._live.every("ingress"):
            metadata, labels = ingress["metadata"], mapping(ingress["metadata"].get("labels"))
            key = "Ingress", metadata["namespace"], metadata["name"]
            left_over = ROUTE_LABELS.items() <= labels.items() and "ingressClassName" in ingress["spec"]
            if not is_served_by(ingress, controller) or key in released or left_over or is_solver(ingress):
                continue
            if not self._may_be_declared(key, _release_of(ingress)):
                subject, name = "/".join(key[1:]), f"{controller['namespace']}/{controller['name']}"
                title = f"{name} serves the Ingress {subject}, which the code does not declare"
                advice = f"Declare it with publish(), or remove it: {self._deleting(ingress)}"
                kind = ProblemKind.UNDECLARED_INGRESS
                yield Problem(kind, self._live.stack.id, subject, title, list(_routes(ingress)), advice, warning=True)

    def how_to_remove(self, ingress: Object, controller: DeclaredIngress) -> str:
        """Says what removes a route that Gatehouse made, and that the code no longer has."""
        namespace, name = release = _release_of(ingress)
        key = "Ingress", ingress["metadata"]["namespace"], ingress["metadata"]["name"]
        declared = next((each for each in self._results if each.resource.subject == f"{namespace}/{name}"), None)
        if not name or (
            declared and declared.objects is not None and key not in declared.objects and not declared.unchecked
        ):
            return f"no release has it, so remove it: {self._deleting(ingress)}"
        for stack in self.stacks:  # with its last route in a namespace, a stack no longer declares the release
            if release in stack.releases or name == release_name(
                "routes", f"{controller['name']}.{controller['namespace']}.{stack.id}"
            ):
                return f"deploy the stack {stack.id}"
        with self._live.reader() as cluster:
            uninstall = shlex.join(["helm", *cluster.helm_flags, "uninstall", "-n", namespace, name])
        return printable(
            f"its release {namespace}/{name} is in no stack of this app, so no deploy removes it. Has its stack "
            f"left the code? {REMOVED_STACK_STEPS} "
            f"To remove only the routes: {uninstall}"
        )

    def _may_be_declared(self, key: tuple[str, str, str], release: tuple[str, str]) -> bool:
        unread = (result.resource for result in self._results if result.objects is None)
        own = (item.key for stack in self.stacks for item in users_own(stack))
        return any((each.namespace, each.name) == release for each in unread) or any(
            all(map(matches, pattern, key)) or pattern == (RELEASE, *release) for pattern in own
        )

    def _deleting(self, ingress: Object) -> str:
        metadata = ingress["metadata"]
        with self._live.reader() as cluster:
            flags = cluster.kubectl_flags
        return shlex.join(["kubectl", *flags, "delete", "ingress", "-n", metadata["namespace"], metadata["name"]])


def _release_of(item: Object) -> tuple[str, str]:
    annotations = mapping(item["metadata"].get("annotations"))
    return annotations.get("meta.helm.sh/release-namespace", ""), annotations.get("meta.helm.sh/release-name", "")


def _routes(ingress: Object) -> Iterator[str]:
    namespace = ingress["metadata"]["namespace"]
    for host, path, backend in paths_of(ingress):
        yield printable(f"{host or 'any host'}{path or '/'} -> {namespace}/{backend.get('name')}")
    if name := at(ingress, "spec", "defaultBackend", "service", "name"):
        yield f"every other request -> {namespace}/{name}"
