"""What the clouds ask of a LoadBalancer Service."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from constructs_lib.checks.arguments import LABEL, MAX_SUBDOMAIN_LENGTH
from constructs_lib.checks.errors import Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.refs import ServicePort

AWS = "service.beta.kubernetes.io/aws-load-balancer-"  # starts the annotations of AWS's controller
AWS_TCP_UDP = f"{AWS}enable-tcp-udp-listener"
_GKE = ("networking.gke.io/", "cloud.google.com/")  # these start GKE's classes and annotations
_GKE_MIXED = "networking.gke.io/l4-regional-external"
_CLASS = re.compile(rf"(?:({LABEL}(?:\.{LABEL})*)/)?[a-zA-Z0-9](?:[-._a-zA-Z0-9]{{0,61}}[a-zA-Z0-9])?")


def check_class(problems: Problems, name: object, service_type: str) -> None:
    if name is None:
        return
    if service_type != "LoadBalancer":
        problems.add(f"load_balancer_class has no effect on a {service_type} Service; use service_type='LoadBalancer'")
    elif isinstance(name, str) and not is_token(name):
        found = _CLASS.fullmatch(name)
        if not found or len(found[1] or "") > MAX_SUBDOMAIN_LENGTH:
            problems.add(
                f"load_balancer_class {shown(name)} is not a class; give a name such as 'service.k8s.aws/nlb', "
                "or leave it out for the cluster's own"
            )


@dataclass(frozen=True)
class Protocols:
    """What a load balancer needs to carry its ports, if some are TCP and some UDP."""

    annotations: Mapping[str, str]
    refusal: str | None = None
    warning: str | None = None


def protocols_of(ports: Iterable[ServicePort], class_name: str | None, annotations: Mapping[str, str]) -> Protocols:
    """The platform is often unknown at synth, so AWS's annotation is added unless the Service is plainly GKE's."""
    listed = list(ports)
    tcp, udp = ({port.port for port in listed if port.protocol == protocol} for protocol in ("TCP", "UDP"))
    if not tcp or not udp or class_name == _GKE_MIXED:
        return Protocols({})
    if any(str(each).startswith(_GKE) for each in ([class_name] if class_name else annotations)):
        fix = f"on GKE 1.34.1 or later, pass load_balancer_class={_GKE_MIXED!r}; or else keep UDP off this Service"
        if str(class_name).endswith("-legacy"):
            return Protocols({}, refusal=f"a load balancer of the class {class_name} cannot have TCP and UDP; {fix}")
        return Protocols({}, warning=f"its load balancer has TCP and UDP, and GKE may serve one or neither; {fix}")
    if not tcp & udp:
        return Protocols({})
    if str(annotations.get(AWS_TCP_UDP)).lower() in ("false", "f", "0"):
        return Protocols(
            {},
            refusal=f"port {min(tcp & udp)} has TCP and UDP, and AWS would serve only one of them; "
            f"remove {AWS_TCP_UDP} from service_annotations",
        )
    return Protocols({} if AWS_TCP_UDP in annotations else {AWS_TCP_UDP: "true"})
