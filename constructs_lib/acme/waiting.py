"""The release whose hook holds a deploy open until a certificate is issued."""

from collections.abc import Mapping, Sequence
from typing import Any

from constructs_lib import contract
from constructs_lib.acme.programs.pending import GROUPS
from constructs_lib.acme.running import running
from constructs_lib.checks.arguments import release_name, short_hash
from constructs_lib.contract import Helper, Restart, Role
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.kube.image import Image
from constructs_lib.pods import access, deployment
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.component import Component, Part
from constructs_lib.synth.release import Release
from constructs_lib.synth.site import Site
from constructs_lib.synth.values import Values

_POD = "certificate-is-not-issued-see-log-"  # of a hook that failed, Helm's error has only the name
_FIRST_RANK = -1  # outranks the orders of stacks that the edge only prefers


def add_wait(
    certificate: Component,
    needs: Sequence[Component],
    users: Sequence[Component],
    version: str,
    image: Image,
    pod_spec: Mapping[str, Any],
    timeout: int,
) -> TerraformResource:
    """It runs after `needs`, and again whenever `version` changes. `users` have the certificate as their default."""
    namespace, site = certificate.namespace, _last_site(certificate._site, needs, users)
    part = Part(site, f"issued-{namespace}.{certificate.name}", name=certificate.name, namespace=namespace)
    release = Release.rolling(part, timeout, name=release_name(Role.ISSUED, certificate.name), role=Role.ISSUED)
    for each in (certificate, *needs):
        order_softly(release.resource, each)
    suffix, labels = short_hash(certificate.name), Helper.WAIT.labels
    name = contract.CERTIFICATE_WAIT + suffix
    # It gives up before Helm does, so that the error names it.
    arguments = [f"--seconds={timeout * 4 // 5}", namespace, certificate.name]
    main, volume, source = running("wait", name, labels, image, arguments)
    pod = deployment.hook_pod(
        _POD + suffix, Helper.WAIT, main, pod_spec, events="post-install,post-upgrade", deleted="hook-succeeded"
    )
    pod["spec"] |= {"serviceAccountName": name, "automountServiceAccountToken": True, "volumes": [volume]}
    pod["metadata"]["annotations"][Restart.CONFIG] = version
    rules = [
        {"apiGroups": [group], "resources": plurals, "verbs": ["get", "list"]} for group, plurals in GROUPS.items()
    ]
    objects = [pod, access.account(name, labels), *access.granted(name, namespace, labels, rules)]
    release.set_values(Values.for_objects(objects).with_program(source))
    return release.resource


def order_softly(resource: TerraformResource, after: Component) -> None:
    """Between stacks, it only prefers the order, as tokens that are resolved later may need the opposite one."""
    coordinator, stack = after._site.coordinator, after._site.stack
    if stack is resource.cdktf_stack:
        coordinator.order(resource, after=after.resource)
    else:
        coordinator.prefer_order(resource.cdktf_stack, after=stack, rank=_FIRST_RANK)


def _last_site(last: Site, needs: Sequence[Component], users: Sequence[Component]) -> Site:
    """Returns the stack that deploys last. A controller's follows its certificate's and its DNS's, if it can."""
    servers = {each._site for each in needs if isinstance(each, CoreDns)}
    for each in sorted(needs, key=lambda each: not isinstance(each, CoreDns)):
        follows = each in users or (last in servers and not isinstance(each, CoreDns))
        if each._site.stack.depends_on(last.stack) or (follows and not last.stack.depends_on(each._site.stack)):
            last = each._site
    return last
