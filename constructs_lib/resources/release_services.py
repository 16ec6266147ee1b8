"""Works out the name and the ports of a Service that a HelmRelease deploys."""

from collections.abc import Mapping, Sequence
from typing import Any

from constructs_lib.checks.arguments import MAX_LABEL_LENGTH
from constructs_lib.checks.errors import ConfigError, nearest, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.checks.yaml_file import read_documents
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.objects import ObjectId
from constructs_lib.kube.refs import ServicePort

Ports = Sequence[int | ServicePort]


class ChartServices:
    """Follows the templates that `helm create` writes, which most charts keep. Synth never renders the chart."""

    def __init__(self, release: str, namespace: str, chart: Chart, values: Mapping[str, Any]) -> None:
        self._release, self._namespace, self._chart = release, namespace, chart
        self._given = _conventional(values)

    def find(self, name: str | None, ports: Ports | None) -> tuple[str, str, Ports]:
        """Returns the Service's name, namespace and ports. None stands for what the caller left out."""
        if name is None or ports is None:
            values = _conventional(self._file("values.yaml")) | self._given
            if ports is None:
                port = values.get("port")
                if name is not None or not (type(port) is int or (isinstance(port, float) and is_token(port))):
                    raise ConfigError("synth cannot tell the port of the chart's Service; pass port=")
                ports = [ServicePort(values["port"])]
            name = self._full_name(values) if name is None else name
        return name, self._namespace, ports

    def _full_name(self, values: Mapping[str, Any]) -> str:
        chart = str(values.get("nameOverride") or self._file("Chart.yaml").get("name") or self._chart.name)
        override = values.get("fullnameOverride")
        if is_token(override or chart):
            raise ConfigError("only Terraform knows the name that the chart gives its Service; pass name=")
        full = str(override or (self._release if chart in self._release else f"{self._release}-{chart}"))
        return full[:MAX_LABEL_LENGTH].removesuffix("-")

    def _file(self, name: str) -> Mapping[str, Any]:
        """Returns a file of a chart on disk. It is empty for a chart that only Helm fetches."""
        if self._chart.path is None or not (self._chart.path / name).is_file():
            return {}
        return next((each for each in read_documents(self._chart.path / name) if isinstance(each, Mapping)), {})


def _conventional(values: Mapping[str, Any]) -> dict[str, Any]:
    found = {key: values[key] for key in ("nameOverride", "fullnameOverride") if key in values}
    match values:
        case {"service": {"port": port}}:
            found["port"] = port
    return found


class ListedServices:
    """The Services in `objects=`."""

    def __init__(self, namespace: str, objects: Sequence[Mapping[str, Any]]) -> None:
        self._namespace = namespace
        self._ports = {
            ObjectId.of(item, namespace): _written_ports(item)
            for item in objects
            if (item["apiVersion"], item["kind"]) == ("v1", "Service")
        }

    def find(self, name: str | None, ports: Ports | None) -> tuple[str, str, Ports]:
        """Returns the Service's name, namespace and ports. None stands for what the caller left out."""
        named = [each for each in self._ports if name in (None, each.name)]
        if name is not None and len(named) > 1:
            named = [each for each in named if each.namespace == self._namespace] or named
        names = sorted({each.name for each in self._ports})
        if not named and name is not None:
            meant = nearest(name, names)
            if ports is not None:  # an operator may make it from one of the objects
                return name, self._namespace, ports
            fix = f"did you mean {meant}?" if meant else "add it, or pass port= if one of the objects leads to it"
            raise ConfigError(f"objects has no Service {shown(name)}; {fix}")
        if not named:
            raise ConfigError("objects has no Service; add one")
        if len(named) > 1:
            fix = "pass name= one of them" if name is None else "write a ServiceRef for the one that you mean"
            raise ConfigError(f"objects has {', '.join(map(str, named))}; {fix}")
        (service,) = named
        return service.name, service.namespace, self._chosen(service, ports)

    def _chosen(self, service: ObjectId, ports: Ports | None) -> Ports:
        written = [ServicePort(*fields) for fields in self._ports[service]]
        if ports is None and not written:
            raise ConfigError(f"synth cannot tell the ports of the {service}; pass port=")
        if ports is None or not written or any(is_token(each.port) for each in written):
            return written if ports is None else ports
        chosen = []
        for port in ports:
            number, protocol = (port.port, port.protocol) if isinstance(port, ServicePort) else (port, None)
            if not (same := [each for each in written if each.port == number and protocol in (None, each.protocol)]):
                listed = ", ".join(f"{each.port}/{each.protocol}" for each in written)
                raise ConfigError(f"the {service} has no port {shown(number)}; use one of {listed}")
            chosen += same
        return chosen


def _written_ports(service: Mapping[str, Any]) -> list[tuple[Any, Any, Any]]:
    match service:
        case {"spec": {"ports": [*ports]}} if all(isinstance(port, Mapping) for port in ports):
            return [(port.get("port"), port.get("protocol") or "TCP", port.get("name") or None) for port in ports]
    return []
