"""What a route can lead to, besides one Service over HTTP."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from constructs_lib.checks.arguments import MAX_PORT, check_number, is_ip_address
from constructs_lib.checks.errors import shown, value_problems
from constructs_lib.ingress.text import HOST, check_remote, known
from constructs_lib.synth.service_ref import ServiceRef

MAX_WEIGHT = 10_000


@dataclass(frozen=True)
class Split:
    """Shares a route's requests between Services of one namespace, for a canary.

    Args:
        weights: Each Service with its weight, as in `[(shop.service, 90), (canary.service, 10)]`. The route deploys
            with the first one's stack. A Service with the weight 0 gets no request.
    """

    weights: Sequence[tuple[ServiceRef, int]]

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            pairs = []
            for pair in problems.members("weights", self.weights):
                match pair:
                    case (ServiceRef() as service, weight):
                        if known(problems, f"the weight of {service.name}", weight):
                            check_number(problems, f"the weight of {service.name}", weight, 0, MAX_WEIGHT)
                        pairs.append((service, weight))
                    case _:
                        problems.add("weights must list pairs; write Split([(shop.service, 90), (canary.service, 10)])")
                        break
            vars(self)["weights"] = tuple(pairs)
            if problems.found:
                return
            if len(pairs) < 2 or len({(service.namespace, service.name) for service, _ in pairs}) < len(pairs):
                problems.add("weights must list two Services or more, each once")
            elif len(namespaces := sorted({service.namespace for service, _ in pairs})) > 1:
                problems.add(f"its Services are in {' and '.join(namespaces)}; an Ingress reaches only one namespace")
            elif not any(weight for _, weight in pairs):
                problems.add("every weight is 0; raise one")


@dataclass(frozen=True)
class ExternalService:
    """A server outside the cluster, to pass to `publish` in place of a Service.

    Args:
        host: Its IP address, or a name that the controller's pods can resolve.
        port: Its TCP port.
    """

    host: str
    port: int

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            if known(problems, "host", self.host):
                is_name = re.fullmatch(HOST, self.host, re.ASCII) and not re.fullmatch(r"[\d.]+|\[.*", self.host)
                if not is_name and not is_ip_address(self.host):
                    problems.add(f"host is {shown(self.host)}; write an address or a name, with no scheme or port")
                check_remote(problems, "host", self.host)
            if known(problems, "port", self.port):
                check_number(problems, "port", self.port, 1, MAX_PORT)


@dataclass(frozen=True)
class Passthrough:
    """For the `tls` argument of `publish`: the controller passes a host's TLS connections on, and the app ends them."""
