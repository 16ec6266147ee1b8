"""Ties a stack's state to the cluster that it was first applied to."""

import json

from constructs import Construct

from constructs_lib.checks.tokens import is_token, terraform_text
from constructs_lib.contract import PIN
from constructs_lib.kube.cluster_settings import ClusterSettings
from constructs_lib.synth.cdk import TerraformLocal, TerraformResource
from constructs_lib.synth.terraform import add_data_source, add_resource

# A data source that waits for this resource is not read in a stack's first plan, so that plan needs no cluster.
FIRST_APPLY = f"terraform_data.{PIN}_first"


def add_pin(scope: Construct, stack_id: str, cluster: ClusterSettings) -> TerraformResource:
    """Adds the resources that check the cluster, and returns the one that must be applied first.

    Without this check, a state that is used with another cluster would change or destroy the releases there that have
    the same names.
    """
    add_resource(scope, "terraform_data", f"{PIN}_first", {})
    uid = '""'
    if cluster.known_by == "uid" or (cluster.known_by is None and cluster.create_namespaces):
        read = {"metadata": {"name": "kube-system"}, "depends_on": [FIRST_APPLY]}
        add_data_source(scope, "kubernetes_namespace_v1", PIN, read)
        uid = f"data.kubernetes_namespace_v1.{PIN}.metadata[0].uid"
    # A token may hold something that must not be stored.
    name = "" if is_token(cluster.context) else terraform_text(cluster.context)
    TerraformLocal(scope, f"{PIN}_context", name).override_logical_id(f"{PIN}_context")
    context, pinned = f"local.{PIN}_context", f"terraform_data.{PIN}.output"
    if cluster.known_by == "uid":
        fits = f"({pinned}.uid == {uid})"
    else:
        fits = f'({uid} != "" && {pinned}.uid != "" ? {pinned}.uid == {uid} : {pinned}.context == {context})'
    message = (
        f"Stack {stack_id}'s Terraform state belongs to a different cluster. Give each cluster a stack id of its own. "
        f"Only if the cluster was rebuilt or renamed, or you changed known_by, run: "
        f"terraform -chdir=cdktf.out/stacks/{stack_id} state rm terraform_data.{PIN}"
    )
    condition = {"condition": f"${{{fits.replace(pinned, 'self.output')}}}", "error_message": terraform_text(message)}
    settings = {
        "input": {"context": f"${{{context}}}", "uid": f"${{{uid}}}"},
        "lifecycle": {"ignore_changes": ["input"], "postcondition": [condition]},
    }
    # A destroy only warns of a condition, but does stop at an expression that fails.
    stop = f"${{{fits} ? true : tobool({terraform_text(json.dumps(message))})}}"
    TerraformLocal(scope, PIN, stop).override_logical_id(PIN)
    return add_resource(scope, "terraform_data", PIN, settings)
