"""A controller's records as a DNS provider's own resources, here Route 53's, with no external-dns.

Usage: provider_records.py KUBECONFIG CONTEXT ZONE_ID. With the provider's bindings, use their classes instead.
"""

import sys

from cdktf import App, TerraformProvider, TerraformResource

from constructs_lib import Cluster, ClusterStack, IngressController, ServiceRef

kubeconfig, context, zone_id = sys.argv[1:4]
app = App()
stack = ClusterStack(app, "edge", cluster=Cluster(kubeconfig=kubeconfig, context=context))
TerraformProvider(stack, "aws", terraform_resource_type="aws", terraform_provider_source="hashicorp/aws")

# It has no addresses, so its records have whatever the cloud gives its load balancer.
public = IngressController(stack, "public", namespace="ingress-public", service_type="LoadBalancer")
public.publish(ServiceRef("shop", "apps", [80]), host="shop.example.com")
public.redirect("www.example.com", to="https://shop.example.com")

for record in public.records:  # after the last call
    # Its type and its values are tokens, so only its name can be part of an id.
    label = record.name.replace("*", "any").replace(".", "_")
    resource = TerraformResource(stack, label, terraform_resource_type="aws_route53_record")
    settings = {"zone_id": zone_id, "name": record.name, "type": record.type, "records": list(record.values), "ttl": 60}
    for key, value in settings.items():
        resource.add_override(key, value)

app.synth()
