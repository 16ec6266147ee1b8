"""Keeps a route served while its Service moves to another stack.

A route's Ingress is in a release of its stack, and cannot change hands. So the old stack keeps a copy of it until the
new stack has deployed its own, and removes that copy in its next deploy.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import HELD
from constructs_lib.pods.deployment import Object
from constructs_lib.synth.ownership import Holding
from constructs_lib.synth.plan_checks import formatted
from constructs_lib.synth.site import Site
from constructs_lib.synth.values import Values


@dataclass(frozen=True)
class Copy:
    """The objects of another stack's route, under the names that they have in this stack."""

    moves_with: Holding
    host: str
    objects: Sequence[Object]


def held_values(site: Site, label: str, copies: Sequence[Copy]) -> tuple[str, str]:
    """Returns a `values` entry for the release `label` with the copies that are still needed, and an expression that
    is true if there are any.
    """
    objects: dict[str, list[Object]] = {}
    needed, refused = {}, []
    for copy in copies:
        leaving = site.ownership.still_owns(copy.moves_with)
        if is_token(json.dumps(copy.objects)):  # using it here would tie this stack to the other one's state
            message = formatted(
                "The route of %s has a value that only its new stack knows, so this stack cannot serve it meanwhile. "
                "Deploy that stack first, with --ignore-missing-stack-dependencies.",
                f'"{copy.host}"',
            )
            refused.append(f'{leaving} ? {message} : ""')
        else:
            objects.setdefault(copy.moves_with.key, []).extend(copy.objects)
            needed[copy.moves_with.key] = f"${{{leaving}}}"
    if refused:
        site.plan_checks.refuse(f"unheld_{label}", f"compact([{', '.join(refused)}])")
    keys = f"[for key, needed in {site.blocks.local(f'{HELD}keys_{label}', needed or '${{}}')} : key if needed]"
    path = site.text_asset(f"held-{label}", "routes.json", _by_key(objects))
    merged = f'merge([for key in {keys} : jsondecode(file("{path}"))[key].objects]...)'
    entry = site.blocks.local(f"{HELD}{label}", f"${{jsonencode({{ objects = {merged} }})}}")
    return f"${{{entry}}}", f"length({keys}) > 0"


def _by_key(objects: Mapping[str, Sequence[Object]]) -> str:
    return "{" + ",".join(f'"{key}":{Values.for_objects(each).text}' for key, each in sorted(objects.items())) + "}"
