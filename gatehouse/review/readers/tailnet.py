"""Reports changes to headscale's version, users, keys and policy."""

import json
import re
from collections.abc import Iterator
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.contract import HEADSCALE, NAME_LABEL
from constructs_lib.headscale import hujson
from constructs_lib.headscale.reconciler.names import DEFAULT_LIFETIME, KIND
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.fields import arrow, differences, show
from gatehouse.review.model import Finding, Level

_POLICY_FIELDS = {"acls", "grants", "groups", "tagowners", "ssh"}
_RULE_LISTS = {"acls": "rule", "grants": "grant", "ssh": "SSH rule"}


def is_headscale(template: Any, container: Any) -> bool:
    """True for the server's container in the pod template of a `Headscale`."""
    return {HEADSCALE} == {str(at(template, "metadata", "labels", NAME_LABEL)), str(at(container, "name"))}


def version_step(old_image: str, new_image: str, *, known: bool = False) -> str:
    """Returns why headscale would refuse this change of image, as the end of a sentence, or "" if it would not.

    An image counts as headscale if it has exactly that name. If it is `known` to be the server, its name may have more.
    """
    name = f"{HEADSCALE}[^/:]*" if known else f"(?:^|/){HEADSCALE}"
    found = [re.search(name + r":v?(\d+)\.(\d+)(?:\.(\d+))?", image) for image in (old_image, new_image)]
    if not found[0] or not found[1]:
        return ""
    parts = 3 if found[0][3] and found[1][3] else 2
    old, new = (tuple(map(int, version.groups()[:parts])) for version in (found[0], found[1]))
    if new < old:
        return ", which lowers headscale's version; its database does not go back"
    skips = new[0] != old[0] or new[1] > old[1] + 1
    return ", which skips a minor version of headscale; go through each" if skips else ""


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.of(KIND):
        yield from _user(change)
    for change in changes.of("ConfigMap"):
        for key in sorted({key for side in change.get("data") for key in mapping(side)}):
            old, new = change.get("data", key)
            if old != new and not change.removed and re.search(r"(?i)acl|policy", key):
                yield from _policy(change, key)


def _key(spec: Any) -> str | None:
    key = mapping(at(spec, "preAuthKey"))
    traits = ["reusable" if key.get("reusable", True) else "for one use", *["ephemeral"] * bool(key.get("ephemeral"))]
    seconds = key.get("lifetimeSeconds", int(DEFAULT_LIFETIME.total_seconds()))
    life = f"{seconds / 86400:.3g} days" if isinstance(seconds, int) else show(seconds)
    traits += [*map(str, items(key.get("tags"))), life]
    return f"a key in Secret {key.get('secretName')} ({', '.join(traits)})" if key.get("enabled") else None


def _user(change: Change) -> Iterator[Finding]:
    old, new = change.get("spec")
    name, keys = f"headscale user {at(old or new, 'name') or change.name}", (_key(old), _key(new))
    level = Level.CHECK if keys[1] else Level.ROUTINE
    change.reported = change.created or change.destroyed
    if change.created:
        yield Finding(level, "", f"{name} is added in {change.namespace}, with {keys[1] or 'no key'}")
    elif change.destroyed and at(old, "deletionPolicy") == "Delete":
        yield Finding(Level.BLOCKED, "", f"{name} is deleted, with its machines")
    elif change.destroyed:
        fate = "replaced" if change.replaced else "expired"
        yield Finding(Level.ROUTINE, name, f"its key is {fate}; the user and its machines stay")
    if not change.edited:
        return
    if keys[0] != keys[1]:
        change.take("spec", "preAuthKey")
        yield Finding(level, name, arrow(keys[0] or "no key", keys[1] or "no key"))
    if (names := change.take("spec", "name"))[0] != names[1]:
        yield Finding(Level.CHECK, name, f"its resource and key go to the user {show(names[1])}")
    if (policies := change.take("spec", "deletionPolicy"))[0] != policies[1]:
        yield Finding(Level.CHECK if policies[1] == "Delete" else Level.ROUTINE, name, f"on removal {arrow(*policies)}")


def _parsed_policy(text: Any) -> dict[str, Any] | None:
    """Returns the policy with its field names in lower case, or None if the text is not a policy."""
    try:
        policy = {} if text is None else hujson.parse(str(text), "policy")
    except ConfigError:
        return None
    fields = {str(key).lower(): json.loads(json.dumps(value)) for key, value in mapping(policy).items()}
    return fields if policy == {} or fields.keys() & _POLICY_FIELDS else None


def _rule(rule: Any) -> str:
    def words(value: Any) -> str:
        return ", ".join(sorted(map(show, value))) if isinstance(value, list) else show(value)

    fields = {
        key.lower(): value for key, value in mapping(rule).items() if (key.lower(), value) != ("action", "accept")
    }
    if "src" not in fields or "dst" not in fields:
        return show(rule)
    start = f"{words(fields.pop('src'))} to {words(fields.pop('dst'))}"
    return start + "".join(f" ({key} {words(value)})" for key, value in sorted(fields.items()))


def _policy(change: Change, key: str) -> Iterator[Finding]:
    old, new = map(_parsed_policy, change.get("data", key))
    if old is None or new is None:
        return
    change.take("data", key)
    limits = [any(side.get(field) is not None for field in ("acls", "grants")) for side in (old, new)]
    if limits[0] != limits[1] and change.edited:
        text = (
            "policy now allows only what its rules say"
            if limits[1]
            else "policy no longer has rules, so everything is allowed"
        )
        yield change.say(Level.CHECK, text)
    for field, noun in _RULE_LISTS.items():
        before, after = ({*map(_rule, items(side.pop(field, None)))} for side in (old, new))
        yield from (change.say(Level.CHECK, f"policy adds the {noun} {rule}") for rule in sorted(after - before))
        yield from (change.say(Level.ROUTINE, f"policy drops the {noun} {rule}") for rule in sorted(before - after))
    for field, label in (("groups", "members"), ("tagowners", "owners")):
        olds, news = (mapping(side.pop(field, None)) for side in (old, new))
        for name in sorted({*olds, *news}):
            before, after = ({*map(show, items(side.get(name)))} for side in (olds, news))
            for level, verb, who in ((Level.CHECK, "gains", after - before), (Level.ROUTINE, "loses", before - after)):
                if who:
                    yield change.say(level, f"policy: {name} {verb} the {label} {', '.join(sorted(who))}")
            if not before and not after and (name in olds) != (name in news):
                yield change.say(Level.ROUTINE, f"policy {'adds' if name in news else 'drops'} {name}, with no {label}")
    for difference in differences(old, new):
        level = Level.ROUTINE if difference.new is None or "tests" in difference.path else Level.CHECK
        yield change.say(level, f"policy: {'; '.join(difference.lines())}")
