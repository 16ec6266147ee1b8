"""What synth makes of a user who is shut out."""

import pytest

from constructs_lib import Headscale, HeadscalePolicy, HeadscaleUser, PreAuthKey
from tests.support.project import refused, released


def _server(stack, **more):
    return Headscale(stack, "vpn", namespace="hs", host="a.test", base_domain="b.test", **more)


def test_it_takes_the_place_of_the_users_release_and_its_hooks_run_before_helm_forgets_that(project):
    objects = released(project.synth_stack(lambda stack: _server(stack).shut_out("ann")), "headscaleuser_hs_ann")
    assert objects.pop("HeadscaleUser/ann")["spec"] == {
        "name": "ann",
        "shutOut": {"enabled": True, "watchLogins": False},
    }
    assert {name: pod["metadata"]["annotations"]["helm.sh/hook"] for name, pod in objects.items()} == {
        "Pod/until-shut-out-ann": "post-install,post-upgrade",
        "Pod/until-gone-ann": "pre-delete",
    }


def test_a_policy_may_only_test_them_or_have_them_as_a_destination(project):
    policy = HeadscalePolicy(
        groups={"group:dev": ["ann@", "bob@"]},
        tag_owners={"tag:ci": ["ann@"]},
        acls=[{"action": "accept", "src": [src], "dst": ["ann@:22"]} for src in ("bob@", "ann@")],
        tests=[{"src": "ann@", "deny": ["tag:ci:22"]}],
    )
    with refused("the policy has them in group:dev, the owners of tag:ci, acls[1].src; take them out there"):
        project.synth_stack(lambda stack: _server(stack, policy=policy).shut_out("ann"))


def _with_a_key(vpn):
    key = PreAuthKey(secret_name="k")
    HeadscaleUser(vpn, "ann", namespace="hs", controller=vpn.controller, pre_auth_key=key, shut_out=True)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda vpn: vpn.shut_out("ci"), "to shut them out, remove their add_user()"),
        (lambda vpn: vpn.shut_out("ci", name="other"), "keep only the one that shuts out"),
        (lambda vpn: vpn.shut_out("ann@"), "a name with no '@' at its end"),
        (lambda vpn: vpn.shut_out(""), "the user name is ''"),
        (_with_a_key, "gets no key"),
    ],
)
def test_a_contradiction_or_a_name_that_matches_nobody_is_refused(project, declare, message):
    def build(stack):
        (vpn := _server(stack)).add_user("ci")
        declare(vpn)

    with refused(message):
        project.synth_stack(build)
