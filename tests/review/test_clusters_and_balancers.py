"""Exposure with stacks in two clusters, and behind load balancers that only some can reach."""

from dataclasses import replace

import pytest

from constructs_lib import ClusterStack, Volume, Workload
from gatehouse.review.exposure.values import Way
from gatehouse.review.judge import judge
from gatehouse.review.sources.code import compare_apps
from tests.review.plans import lines, manifest
from tests.review.routes import LOGIN, WEB, controller, reviewed_in_two_stacks
from tests.review.test_exposure import ADMIN, said, service
from tests.support.project import Project

AWS = "service.beta.kubernetes.io/aws-load-balancer-"
INTERNAL = {f"{AWS}scheme": "internal"}
FACING = {f"{AWS}scheme": "internet-facing"}


def test_two_clusters_with_the_same_names_are_kept_apart(tmp_path):
    def build(app, side, cluster):
        eu, eu_apps = (ClusterStack(app, id, cluster=cluster) for id in ("eu", "eu-apps"))
        us = ClusterStack(app, "us", cluster=replace(cluster, context="us"))
        public = controller(eu, "traefik")
        private = controller(us, "traefik", service_type="ClusterIP", keep_client_address=None)
        web = Workload(eu_apps, "web", namespace="apps", image="a:1", port=80)
        private.publish(WEB, host="both.test", **LOGIN)
        if side:
            public.publish(web.service, host="eu.test")
            private.publish(WEB, host="us.test")
        (private, public)[side].publish(WEB, host="moving.test", **({} if side else LOGIN))
        public.publish(WEB, host="both.test")
        stack = (us, eu)[side]
        volume = Volume(stack, "data", name="data", namespace="db", size="1Gi")
        Workload(stack, "db", namespace="db", image="pg:1", volumes={"/data": volume})

    folders = []
    for side in (0, 1):
        (tmp_path / str(side)).mkdir()
        project = Project(tmp_path / str(side))
        ids = project.synth(lambda app, side=side, project=project: build(app, side, project.offline))
        folders.append({id: project.stack_folder(id) for id in ids})
    found = judge(compare_apps(*folders), "code")
    assert said(found) == [
        "BLOCKED db/db: /data moves from the volume db/data to the new, empty volume db/data in another cluster",
        "CHECK moving.test: no longer needs a login; newly public through the ingress public to apps/web, with no TLS",
        "CHECK eu.test: newly public through the ingress public to apps/web, with no TLS",
    ]
    both = {each.cluster: each for each in found.exposure.after.endpoints if each.host == "both.test"}
    assert (both["eu"].ways, both["us"].ways) == ((Way.NODE_PORT,), (Way.CLUSTER,))


def test_routes_follow_the_load_balancer_of_their_controller(tmp_path):
    def build(side, one, _):
        def balanced(name, annotations):
            return controller(one, "traefik", name, service_type="LoadBalancer", service_annotations=annotations)

        balanced("opens", (INTERNAL, FACING)[side]).publish(WEB, host="opens.test")
        balanced("closes", (FACING, INTERNAL)[side]).publish(WEB, host="closes.test")
        ranges = {"service.beta.kubernetes.io/load-balancer-source-ranges": ("10.1.0.0/16", "10.0.0.0/8")[side]}
        balanced("wider", ranges).publish(WEB, host="wider.test")
        inner, outer = balanced("inner", INTERNAL), balanced("outer", FACING)
        inner.publish(ADMIN, host="admin.test")
        outer.publish((WEB, ADMIN)[side], host="shop.test")
        (inner, outer)[side].publish(WEB, host="moves.test")

    assert sorted(line.partition(";")[0] for line in said(reviewed_in_two_stacks(tmp_path, build))) == [
        "CHECK edge/opens: its load balancer now faces the internet, and is no longer internal",
        "CHECK edge/wider: its load balancer now allows 10.0.0.0/8, and not only 10.1.0.0/16",
        "CHECK moves.test: is now on the internet, and was only internal",
        "CHECK opens.test: is now on the internet, and was only internal",
        "CHECK shop.test: now opens apps/admin to the public",
        "CHECK wider.test: now allows 10.0.0.0/8, and not only 10.1.0.0/16",
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({f"{AWS}internal": "true"}, {}),
        (INTERNAL, FACING),
        ({"networking.gke.io/load-balancer-type": "Internal"}, {}),
        ({"service.beta.kubernetes.io/azure-load-balancer-internal": "true"}, {}),
    ],
)
def test_each_clouds_internal_load_balancer_is_known(before, after):
    found = lines(manifest(service(before, type="LoadBalancer"), service(after, type="LoadBalancer")))
    assert any(line.startswith("CHECK apps/x: its load balancer now faces the internet") for line in found)


def test_source_ranges_that_go_are_named():
    found = lines(
        manifest(service(type="LoadBalancer", loadBalancerSourceRanges=["10.0.0.0/8"]), service(type="LoadBalancer"))
    )
    assert found[0].startswith("CHECK apps/x: its load balancer now allows every address, and not only 10.0.0.0/8")
