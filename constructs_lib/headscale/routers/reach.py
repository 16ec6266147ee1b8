"""Says whom a policy lets through a subnet router."""

from constructs_lib.headscale.policy_access import Access, Right, Use, overlap
from constructs_lib.headscale.policy_words import EVERY, network


def sources_for(access: Access, route: str, tag: str) -> list[str]:
    """The sources of the rules that reach some part of `route` through the router with that tag."""
    routed = network(route)

    def leads_there(right: Right) -> bool:
        target = network(right.target)
        is_there = right.target == EVERY or bool(routed and target and overlap(routed, target))
        return right.use is Use.CONNECT and right.via in ("", tag) and is_there

    return sorted(source for source in access.sources if any(map(leads_there, access.rights_by_name(source))))
