"""What the command line says about an import."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Options:
    namespace: str = "default"
    """Of the objects that name none."""
    host: str = ""
    """Of the rules that name none."""
    classes: tuple[str, ...] = ()
    """The IngressClasses to import, or none for all that may be ingress-nginx's."""
