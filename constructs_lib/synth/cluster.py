"""The cluster to deploy to."""

from typing import TYPE_CHECKING

from constructs_lib.kube.cluster_settings import ClusterSettings

if TYPE_CHECKING:
    from constructs_lib.synth.cdk import TerraformStack


class Cluster(ClusterSettings):
    """One context of a kubeconfig, or a server with credentials. A kubeconfig's current context is never used.

    Args:
        context: The name of the context. With `credentials`, a name of your choice for the cluster.
        kubeconfig: The path of the kubeconfig file. Default: "~/.kube/config".
        credentials: `InCluster` or `Credentials`, in place of a kubeconfig. Default: none.
        domain: The cluster's DNS domain. Default: "cluster.local".
        node_port_range: The first and last node port that the API server allows. Default: (30000, 32767).
        storage_class: The class of volumes that name none. Default: the cluster's default class.
        image_mirror: A registry, with an optional path, that replaces the registry of every image. Default: none.
        image_replacements: Images to run instead of others. A key with no tag or digest matches every version. A
            replaced image does not go through the mirror. Default: none.
        create_namespaces: Whether missing namespaces are created. Turn it off if the deploying role may not create
            them. Default: True.
        wait: Whether a deploy waits for pods, and rolls back if they fail. Turn it off only where no pod can run.
            Default: True.
        openshift: Whether the cluster is OpenShift, which gives each pod its user and group ids. Our pods then name
            none, and synth warns of a pod that the constraint restricted-v2 would refuse. Default: False.
        known_by: How a Terraform state recognises its cluster: by the "uid" of the namespace kube-system, or by the
            name of the "context". Default: by the UID, or by the context if `create_namespaces` is off.
    """

    def attach(self, stack: "TerraformStack") -> None:
        """Lets a plain TerraformStack hold Gatehouse constructs. Its own providers and backend are not changed.

        Args:
            stack: The stack to join to this cluster.
        """
        from constructs_lib.synth.site import Site  # imported here, so that making a Cluster does not start Node

        Site.attach(stack, self)
