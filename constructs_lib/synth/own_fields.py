"""Keeps the Kubernetes provider away from the labels and annotations that a platform adds to our objects.

The provider drops each key that matches its `ignore_labels` or `ignore_annotations` when it reads an object, unless
the state has that key. So a key that leaves the code is still removed. Ignoring every key would not do: an import has
no state, so it would read empty maps, and the provider overwrites the whole of a map that it takes for empty.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from constructs_lib.contract import PROVIDER_ALIAS
from constructs_lib.synth.cdk import TerraformProvider
from constructs_lib.synth.site import Site

_OUR_PREFIX = "gatehouse/"
_PLAIN_KEY = re.compile(r"[-./\w]{1,317}", re.ASCII)  # no token, and no longer than Kubernetes allows
_ALSO_WRITTEN_BY_PLATFORMS = {"cloud.google.com/neg"}  # GKE puts it on each Service that lacks it


def own_metadata(site: Site, metadata: Any) -> None:
    """Notes the labels and annotations that one of the stack's resources writes."""
    written: dict[str, set[str]] = site.coordinator.shared((site.node.path, "own metadata"), dict)
    if not written:
        written.update(labels=set(), annotations=set())
        site.coordinator.at_synth(site.stack, lambda: _ignore_others(site, written), last=True)
    for field, keys in written.items():
        keys.update(filter(_PLAIN_KEY.fullmatch, (metadata or {}).get(field) or ()))


def _ignore_others(site: Site, written: Mapping[str, set[str]]) -> None:
    provider = site.node.find_child(f"kubernetes-{PROVIDER_ALIAS}")
    assert isinstance(provider, TerraformProvider)
    for field, keys in written.items():
        provider.add_override(f"ignore_{field}", [all_but(keys - _ALSO_WRITTEN_BY_PLATFORMS)])


def all_but(keys: Collection[str]) -> str:
    """Returns a pattern for every key that is neither among `keys` nor under our prefix. Go's have no lookahead."""
    return "^" + _departs({_OUR_PREFIX + "*", *(key for key in keys if not key.startswith(_OUR_PREFIX))})


def _departs(endings: Collection[str]) -> str:
    """Matches text that is none of `endings`: it stops early, or has another character here or further on."""
    firsts = sorted({ending[0] for ending in endings if ending})
    choices = [] if "" in endings else ["$"]
    choices.append(f"[^{re.escape(''.join(firsts))}]" if firsts else ".")
    for first in firsts:
        if (rest := {ending[1:] for ending in endings if ending[:1] == first}) != {"*"}:
            choices.append(re.escape(first) + _departs(rest))
    return f"(?:{'|'.join(choices)})"
