"""The kubeconfigs that Gatehouse writes, and the names under which a stack has its credentials."""

import json
from collections.abc import Mapping

from constructs_lib.contract import PLUMBING

KUBECONFIG = f"{PLUMBING}kubeconfig"
"""The Terraform local with the path and the context of a kubeconfig."""
CREDENTIALS = f"{PLUMBING}credentials"
"""The Terraform local with the settings of a `Credentials`, in the words of the providers."""


def kubeconfig_text(context: str, cluster: Mapping[str, object], user: Mapping[str, object]) -> str:
    """Returns a kubeconfig with one context, which is not its current one."""
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": "user", "user": user}],
        "contexts": [{"name": context, "context": {"cluster": "cluster", "user": "user"}}],
    }
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"
