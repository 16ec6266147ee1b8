"""Sets DNS fields on a pod that the user declared with the Kubernetes provider."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import LABEL, is_ip_address
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token, terraform_text
from constructs_lib.synth.cdk import Annotations, TerraformResource
from constructs_lib.synth.provider_resources import block, resource_kind, resource_settings
from constructs_lib.synth.site import Site

_IN_TEMPLATE = ("spec", "template", "spec")
_POD_SPEC_PATHS = {
    "kubernetes_pod": ("spec",),
    "kubernetes_deployment": _IN_TEMPLATE,
    "kubernetes_stateful_set": _IN_TEMPLATE,
    "kubernetes_daemon_set": _IN_TEMPLATE,
    "kubernetes_daemonset": _IN_TEMPLATE,
    "kubernetes_job": _IN_TEMPLATE,
    "kubernetes_cron_job": ("spec", "job_template", *_IN_TEMPLATE),
}


def set_dns(
    resource: TerraformResource, policy: str, blocks: list[dict[str, Any]], check: Callable[..., list[str]]
) -> None:
    """`blocks` is the provider's `dns_config`, and `check` is the `check` method of the PodDnsConfig."""
    if not isinstance(resource, TerraformResource):
        raise ConfigError(f"PodDnsConfig.attach got {type_of(resource)}; pass a resource of the Kubernetes provider")
    with Problems(resource.node.path) as problems:
        expected = "a Deployment, StatefulSet, DaemonSet, Job, CronJob or Pod"
        settings = resource_settings(resource, list(_POD_SPEC_PATHS), expected)
        path = _POD_SPEC_PATHS[resource_kind(resource)]
        pod = block(settings, *path)
        if not pod:
            problems.add(f"has no {'.'.join(path)}; give it its pod spec before attaching a PodDnsConfig")
        if pod.get("dns_config") or pod.get("dns_policy", policy) != policy:
            problems.add("already has a dns_config or another dns_policy; set them in one place")
        _check_for_provider(problems, blocks[0] if blocks else {})
        site, namespace = Site.find(resource), block(settings, "metadata").get("namespace", "default")
        advice = check(
            namespace="default" if is_token(namespace) else namespace,
            cluster_domain=site.cluster.domain if site else "cluster.local",
            host_network=pod.get("host_network") is True,
        )
    for warning in advice:
        Annotations.of(resource).add_warning(warning)

    patch: object = {"dns_policy": policy, "dns_config": _escaped(blocks)}
    for depth in range(len(path), 0, -1):
        # An override is merged into a block only if it has the same shape: an object, or a list of one.
        is_list = isinstance(block(settings, *path[: depth - 1])[path[depth - 1]], list)
        patch = {path[depth - 1]: [patch] if is_list else patch}
    _override(resource, "", patch)


def _override(resource: TerraformResource, prefix: str, patch: object) -> None:
    """Sets the leaves one by one, which leaves the user's own overrides beside them in place."""
    if isinstance(patch, dict):
        for key, value in patch.items():
            _override(resource, f"{prefix}{key}.", value)
    else:
        resource.add_override(prefix.removesuffix("."), patch)


def _check_for_provider(problems: Problems, config: Mapping[str, Any]) -> None:
    """Refuses what the provider would. It validates more strictly than the API server."""
    for search in config.get("searches", ()):
        if not is_token(search) and not is_token([search]) and not re.fullmatch(rf"{LABEL}(\.{LABEL})*", search):
            problems.add(
                f"the Kubernetes provider refuses the search {shown(search)}; "
                "write it with no final dot or underscore, or use a Workload"
            )
    for server in config.get("nameservers", ()):
        if not (is_token(server) or is_token([server]) or is_ip_address(server)):
            problems.add(f"the Kubernetes provider refuses the nameserver {server}; drop its leading zeros")


def _escaped(value: Any) -> Any:
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    return terraform_text(value)
