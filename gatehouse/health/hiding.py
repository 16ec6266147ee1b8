"""Makes a pod's own words safe to print."""

import base64
from collections.abc import Iterator
from functools import cached_property

from gatehouse.review.documents import at, items
from gatehouse.review.judge import printable
from gatehouse.review.secrets import Scrubber
from gatehouse.verify.api import Api, ForbiddenError, Object

MAX_LINE_CHARACTERS = 400
WITHHELD = "(not shown, because this role may not read the pod's Secrets, and so cannot hide their values)"


class Hider:
    """Hides the values of the Secrets that one pod reads. It reads them only when there is text to clean."""

    def __init__(self, api: Api, namespace: str, pod_spec: Object) -> None:
        self._api, self._namespace, self._spec = api, namespace, pod_spec

    def lines(self, text: str) -> tuple[str, ...]:
        """Cleans text that a container wrote. A line is cut only afterwards, so that no half of a secret is left."""
        if not text.strip():
            return ()
        if self._scrub is None:
            return (WITHHELD,)
        return tuple(safe(line.rstrip()) for line in self._scrub([text])[0].split("\n") if line.strip())

    def line(self, text: str) -> str:
        return " ".join(self.lines(text))

    @cached_property
    def _scrub(self) -> Scrubber | None:
        try:
            secrets = [self._api.get("v1", "Secret", self._namespace, name) for name in set(_secret_names(self._spec))]
        except ForbiddenError:
            return None
        encoded = [value or "" for secret in secrets for value in secret.get("data", {}).values()]
        values = [base64.b64decode(value).decode(errors="replace") for value in encoded]
        # The end of a log may start in the middle of a value that has several lines.
        return Scrubber([*encoded, *values, *(line for value in values for line in value.splitlines())])


def safe(text: str) -> str:
    """Escapes control characters, breaks up the `##[` that a CI runner would obey, and cuts a long line."""
    text = printable(text.replace("\t", "  ")).replace("##[", "# #[")
    return text if len(text) <= MAX_LINE_CHARACTERS else f"{text[:MAX_LINE_CHARACTERS]}..."


def _secret_names(spec: Object) -> Iterator[str]:
    names = []
    for container in (*items(spec.get("initContainers")), *items(spec.get("containers"))):
        names += [at(variable, "valueFrom", "secretKeyRef", "name") for variable in items(container.get("env"))]
        names += [at(source, "secretRef", "name") for source in items(container.get("envFrom"))]
    for volume in items(spec.get("volumes")):
        names.append(at(volume, "secret", "secretName"))
        names += [at(source, "secret", "name") for source in items(at(volume, "projected", "sources"))]
    yield from filter(None, names)
