"""The things of which a cluster or an app can have only one. A construct claims each one that it declares."""

from dataclasses import dataclass, field
from typing import Generic, TypeVarTuple

_Parts = TypeVarTuple("_Parts")


@dataclass(frozen=True)
class Claim:
    """One such thing. Two claims are equal if their kind and parts are, whatever their wording."""

    kind: object
    parts: tuple[object, ...]
    phrase: str = field(compare=False)
    fix: str = field(compare=False)
    """What to do if two constructs claim it."""


class Unique(Generic[*_Parts]):
    """A kind of claim. `phrase` names it in messages, with a `{}` for each part."""

    def __init__(self, phrase: str, fix: str = "give one of them another name=") -> None:
        self._phrase, self._fix = phrase, fix

    def __call__(self, *parts: *_Parts, fix: str | None = None) -> Claim:
        return Claim(self, parts, self._phrase.format(*parts), fix or self._fix)


OBJECT = Unique[str, str, str]("{} {}/{}")  # kind, namespace and name
CLUSTER_WIDE_OBJECT = Unique[str, str]("{} {}")  # kind and name
RELEASE = Unique[str, str]("the Helm release {}/{}")
NODE_PORT = Unique[int]("node port {}", "give one of them another node port")
CLUSTER_IP = Unique[str]("cluster IP {}", "give one of them another cluster_ip=")
STACK_ID = Unique[str]("the stack id {!r}", "they would share one folder, so rename one")
