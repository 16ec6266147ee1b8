"""A container image's reference."""

import re
from dataclasses import dataclass
from typing import Literal

from constructs_lib.checks.errors import ConfigError, shown, value_problems
from constructs_lib.checks.tokens import is_token

PullPolicy = Literal["Always", "IfNotPresent", "Never"]

DEFAULT_REGISTRY = "docker.io"

# The grammar of the OCI distribution specification.
_COMPONENT = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_RULES = {
    "registry": (r"(?:[a-zA-Z0-9][-a-zA-Z0-9.]*|\[[0-9a-fA-F:]+\])(?::\d+)?", "a host with an optional port"),
    "repository": (rf"(?:{_COMPONENT}(?:/{_COMPONENT})*)?", "lower-case letters, digits, '-', '_', '.' and '/'"),
    "name": (_COMPONENT, "lower-case letters, digits, '-', '_' and '.'"),
    "tag": (r"\w[\w.-]{0,127}", "up to 128 letters, digits, '-', '_' and '.'"),
    "digest": (r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}", "sha256: and 64 hex digits"),
}


@dataclass(frozen=True, kw_only=True)
class Image:
    """A container image: `registry/repository/name:tag@digest`. Wherever one is taken, a string works too.

    Args:
        name: The last part of the image's path.
        repository: The path before the name. Default: "", which on Docker Hub means "library".
        registry: The registry's host, with an optional port. Default: "docker.io".
        tag: The tag. Default: none.
        digest: The digest, with its "sha256:" prefix. Default: none.
        pull_policy: "Always", "IfNotPresent" or "Never". Default: Kubernetes chooses from the tag.
    """

    name: str
    repository: str = ""
    registry: str = DEFAULT_REGISTRY
    tag: str | None = None
    digest: str | None = None
    pull_policy: PullPolicy | None = None

    def __post_init__(self) -> None:
        if self.registry == DEFAULT_REGISTRY and not self.repository:
            object.__setattr__(self, "repository", "library")
        with value_problems(self, f"image {shown(str(self))}") as problems:
            for part, (pattern, expected) in _RULES.items():
                value = getattr(self, part)
                if value is None or is_token(value):
                    continue
                if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
                    problems.add(f"its {part} is {shown(value)}; use {expected}")

    @classmethod
    def parse(cls, reference: str, *, pull_policy: PullPolicy | None = None) -> "Image":
        """Reads a reference as a container runtime does, so `nginx` is `docker.io/library/nginx`.

        Args:
            reference: Text such as "registry.example.com/team/app:1.2".
            pull_policy: "Always", "IfNotPresent" or "Never". Default: Kubernetes chooses from the tag.
        """
        if not isinstance(reference, str) or "://" in reference:
            raise ConfigError(f"image {shown(reference)} is not a reference; write it like 'host/team/app:1.2'")
        rest, at, digest = reference.partition("@")
        *folders, last = rest.split("/")
        name, colon, tag = last.partition(":")
        has_registry = bool(folders) and (folders[0] == "localhost" or re.search(r"[.:]|^$", folders[0]) is not None)
        registry = folders.pop(0) if has_registry else DEFAULT_REGISTRY
        return cls(
            registry=registry,
            repository="/".join(folders),
            name=name,
            tag=tag if colon else None,
            digest=digest if at else None,
            pull_policy=pull_policy,
        )

    @property
    def image_name(self) -> str:
        """The image's `repository/name`."""
        return f"{self.repository}/{self.name}" if self.repository else self.name

    @property
    def full_name(self) -> str:
        """The image's `registry/repository/name`."""
        return f"{self.registry}/{self.image_name}"

    def __str__(self) -> str:
        return self.full_name + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")


def as_image(image: str | Image) -> Image:
    return image if isinstance(image, Image) else Image.parse(image)
