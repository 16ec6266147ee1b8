"""What the controller needs from an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

from constructs_lib.checks.errors import Problems, nearest, shown
from constructs_lib.ingress.neighbours import Neighbour
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.settings import Settings
from constructs_lib.ingress.stream import Stream
from constructs_lib.kube.chart import Chart
from constructs_lib.pods.deployment import Object
from constructs_lib.routing.paths import Path
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.claims import Claim
from constructs_lib.synth.values import Values


class Engine(ABC):
    """Turns a controller's settings, routes and ports into the objects of one ingress program."""

    name: ClassVar[str]
    default_image: ClassVar[str]
    kept_ports: ClassVar[Mapping[str, frozenset[int]]]
    """The ports that it listens on itself, by protocol."""

    def __init__(self, settings: Settings, chart: Chart | None) -> None:
        self.settings = settings
        self.chart = chart

    @property
    @abstractmethod
    def release_name(self) -> str:
        """Differs between engines, so that a change of engine replaces the release: its IngressClass is immutable."""

    @property
    @abstractmethod
    def selector(self) -> dict[str, str]:
        """The labels of its pods."""

    @abstractmethod
    def check(self, problems: Arguments, warnings: list[str]) -> None:
        """Refuses the settings that it cannot honour."""

    @abstractmethod
    def check_route(self, route: Route, problems: Problems) -> None:
        """Refuses what it cannot honour of one route."""

    @abstractmethod
    def take_routes(self, routes: Sequence[Route], refuse: Callable[[Route, str], None]) -> None:
        """Sees all the routes at synth, before it renders any, and refuses what it cannot honour of them together."""

    @abstractmethod
    def check_annotations(self, annotations: Mapping[str, str], problems: Problems, ignored: list[str]) -> None:
        """Checks the annotations that the code gives a route, or a raw Ingress of its class.

        `ignored` gets a message for each that has no effect and guards nothing. A raw Ingress may have those.
        """

    @abstractmethod
    def guards_in(self, annotations: Mapping[str, str]) -> set[str]:
        """Which of "allow", "auth" and "client_ca" those annotations give an Ingress."""

    @abstractmethod
    def route_objects(self, route: Route) -> list[Object]:
        """The objects that serve one route, starting with its Ingress. They are released in its Service's namespace."""

    @abstractmethod
    def render(self, streams: Sequence[Stream], *, drain: bool) -> Values:
        """The values of the controller's own release."""

    def claims(self) -> list[Claim]:
        """What no other controller in the cluster may have too."""
        return []

    def completed(self, route: Route) -> Route:
        """Adds to a route's behaviour what its annotations say."""
        return route

    def priority(self, host: str, path: Path, raw: Mapping[str, str] | None = None) -> int | None:
        """The priority of a route, or of a raw Ingress with the annotations `raw`. None if the engine has none."""
        return None

    def raw_routes(self) -> list[Neighbour]:
        """The routes that `values` adds."""
        return []

    def check_raw_paths(self, raw: Sequence[Neighbour]) -> Iterable[str]:
        """Refuses the paths of raw Ingresses that it cannot serve beside the routes from `take_routes`."""
        return ()

    def route_warnings(self) -> Iterable[str]:
        """What the user should know about the routes from `take_routes`."""
        return ()

    def backend_key(self, route: Route) -> str | None:
        """The engine's own name for a route's Service, if two Services can get the same one."""
        return None

    def check_keys(self, problems: Problems, known: Iterable[str]) -> None:
        for key in self.settings.values.keys() - set(known):
            fix = f"did you mean {meant}?" if (meant := nearest(str(key), known)) else f"it takes {', '.join(known)}"
            problems.add(f"values has {shown(key)}, which the engine {self.name} would ignore; {fix}")
