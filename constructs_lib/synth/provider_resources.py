"""Reads the settings of a resource that the user made with the Kubernetes provider."""

import re
from collections.abc import Sequence
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.tokens import is_token
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.terraform import expression

_METADATA_REFERENCE = r"\$\{(kubernetes_\w+)\.([-\w]+)\.(?:metadata(?:\[0\]|\.0)\.(name|namespace)|id)\}"


def resource_kind(resource: object) -> str:
    """A provider resource's type without its API version, which does not change the blocks that we read."""
    return str(getattr(resource, "terraform_resource_type", type(resource).__name__)).removesuffix("_v1")


def resource_settings(resource: TerraformResource, kinds: Sequence[str], expected: str) -> dict[str, Any]:
    """Returns the settings of a user's provider resource, under their Terraform names."""
    if resource_kind(resource) not in kinds:
        raise ConfigError(f"got a {resource_kind(resource)}; pass {expected} of the Kubernetes provider")
    by_id = resource.to_terraform()["resource"][resource.terraform_resource_type]
    return dict(by_id[resource.friendly_unique_id])


def block(settings: dict[str, Any], *path: str) -> dict[str, Any]:
    """A nested Terraform block, which may be written as an object or as a list of one. Empty if it is not there."""
    for name in path:
        found = settings.get(name)
        found = found[0] if isinstance(found, list) and found else found
        settings = found if isinstance(found, dict) else {}
    return settings


def written_name(text: str, user: TerraformResource) -> str:
    """Follows a token such as `namespace.metadata.name` to the name that the code gives that resource."""
    match = is_token(text) and re.fullmatch(_METADATA_REFERENCE, str(expression(user.cdktf_stack, text)))
    if not match:
        return text
    resources = (each for each in user.cdktf_stack.node.find_all() if isinstance(each, TerraformResource))
    for other in resources:
        is_named = (other.terraform_resource_type, other.friendly_unique_id) == match.group(1, 2)
        if is_named and (match[3] or resource_kind(other) == "kubernetes_namespace"):
            metadata = block(resource_settings(other, [resource_kind(other)], ""), "metadata")
            return written_name(metadata.get(match[3] or "name") or "", user) or text
    return text
