"""The engines, by the name that the `engine` argument gives them."""

from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.engines.nginx import Nginx
from constructs_lib.ingress.engines.traefik import Traefik


def engine_named(name: object) -> type[Engine]:
    """An unknown name is refused as a wrong argument. It gets Traefik here, so that the other checks still run."""
    return next((engine for engine in (Traefik, Nginx) if engine.name == name), Traefik)
