"""Reads Helm's records of a release from the Secrets that hold them."""

import base64
import gzip
import json
import zlib
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from gatehouse.errors import CommandError
from gatehouse.review.documents import at, from_yaml, items
from gatehouse.review.objects import HOOK, is_object
from gatehouse.verify.api import Api, Object


@dataclass(frozen=True)
class Revision:
    record: Object
    """As `helm status --output json` prints it."""
    began: datetime

    @property
    def number(self) -> int:
        return int(self.record["version"])

    @property
    def status(self) -> str:
        return str(self.record["info"]["status"])

    @property
    def pending(self) -> bool:
        return self.status.startswith("pending")

    @cached_property
    def objects(self) -> list[Object]:
        return self._parsed(self.record.get("manifest", "").split("\n---"))

    @cached_property
    def hooks(self) -> list[Object]:
        """The objects of its hooks, except for those that only `helm test` runs."""
        bodies = self._parsed([hook["manifest"] for hook in items(self.record.get("hooks"))])
        return [body for body in bodies if not is_test(body)]

    @staticmethod
    def _parsed(texts: list[str]) -> list[Object]:
        documents = (body for text in texts for body in from_yaml(_without_comments(text)) or ())
        listed = (each for body in documents for each in _members(body))
        return [body for body in listed if is_object(body)]


def is_test(body: Object) -> bool:
    return str(at(body, "metadata", "annotations", HOOK)).startswith("test")


def revisions(api: Api, namespace: str, name: str) -> list[Revision]:
    """Returns the revisions that no later one has superseded, oldest first: the deployed, failed and pending ones."""
    secrets = api.every("v1", "Secret", namespace, labels=f"owner=helm,name={name},status!=superseded")
    return sorted(map(_decoded, secrets), key=lambda revision: revision.number)


def _decoded(secret: Object) -> Revision:
    metadata = secret["metadata"]
    try:
        record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    except (KeyError, ValueError, OSError, EOFError, zlib.error):
        raise CommandError(
            f"the Secret {metadata['namespace']}/{metadata['name']} is labelled as Helm's, but holds no release"
        ) from None
    return Revision(record, datetime.fromisoformat(metadata["creationTimestamp"]))


def _members(body: object) -> list[Object]:
    if not isinstance(body, dict):
        return []
    return items(body.get("items")) if body.get("kind") == "List" else [body]


def _without_comments(text: str) -> str:
    """Removes Helm's `# Source:` line. The bundled chart's objects are then JSON, which is much quicker to parse."""
    return text.strip().removeprefix("---\n").split("\n", 1)[-1] if text.lstrip("-\n").startswith("# Source:") else text
