"""Reports changes to headscale's version, users, keys and policy."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.contract import HEADSCALE, NAME_LABEL
from constructs_lib.headscale import hujson
from constructs_lib.headscale.policy_words import user_alias
from constructs_lib.headscale.reconciler.names import CONTROLLER, DEFAULT_LIFETIME, GROUP, KIND, PLURAL
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.fields import arrow, differences, show
from gatehouse.review.model import Finding, Level
from gatehouse.review.readers.tailnet_access import gains_and_losses
from gatehouse.review.readers.tailnet_servers import (
    POLICY_KEY,
    access_in,
    access_of,
    controller_of,
    files_of,
    late_routes,
    reached,
    router_tags,
    server_of,
)

_POLICY_FIELDS = {"acls", "grants", "groups", "tagowners", "ssh"}
_RULE_LISTS = {"acls": "rule", "grants": "grant", "ssh": "SSH rule", "nodeattrs": "attribute"}
CAN_SHUT_OUT = f"the CRD of {KIND} gains the field shutOut"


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
        if change.removed and (blocked := _without_its_controller(changes, change)):
            yield blocked
        shuts_out = any(at(spec, "shutOut", "enabled") for spec in change.get("spec"))
        yield from _shut_out(changes, change) if shuts_out else _user(changes, change)
    for change in changes.of("CustomResourceDefinition"):
        if change.edited and change.name == f"{PLURAL}.{GROUP}":
            yield from _definition(change)
    for change in changes.of("ConfigMap"):
        if all(label == CONTROLLER for label in change.get("metadata", "labels", NAME_LABEL)):
            if (programs := change.take("data"))[0] != programs[1]:
                yield change.say(Level.ROUTINE, "the controller gets another version of Gatehouse's program")
            continue
        for key in sorted({key for side in change.get("data") for key in mapping(side)}):
            old, new = change.get("data", key)
            if old != new and not change.removed and POLICY_KEY.search(key):
                yield from _policy(changes, change, key)


def _without_its_controller(changes: Changes, change: Change) -> Finding | None:
    """Terraform removes a user before its controller only if one stack has both."""
    had, has, own = (
        controller_of(each, change.namespace)
        for each in (changes.everywhere_before, changes.everywhere, changes.before)
    )
    if has or own or not had:
        return None
    text = (
        "is removed together with its controller, which is in another stack; if that goes first, the deploy fails and "
        f"a key stays live; keep a HeadscaleController named {had[0].name} in {had[0].namespace} for this deploy"
    )
    return Finding(Level.BLOCKED, f"headscale user {at(change.before, 'spec', 'name') or change.name}", text)


def _definition(change: Change) -> Iterator[Finding]:
    for versions in zip(*map(items, change.get("spec", "versions")), strict=False):
        old, new = (
            mapping(at(each, "schema", "openAPIV3Schema", "properties", "spec", "properties")) for each in versions
        )
        if "shutOut" in new.keys() - old.keys():
            change.explain(new, "shutOut")
            yield Finding(Level.ROUTINE, "", CAN_SHUT_OUT)


def _key(spec: Any) -> str | None:
    key = mapping(at(spec, "preAuthKey"))
    traits = ["reusable" if key.get("reusable", True) else "for one use", *["ephemeral"] * bool(key.get("ephemeral"))]
    seconds = key.get("lifetimeSeconds", int(DEFAULT_LIFETIME.total_seconds()))
    life = f"{seconds / 86400:.3g} days" if isinstance(seconds, int) else show(seconds)
    traits += [*map(str, items(key.get("tags"))), life]
    return f"a key in Secret {key.get('secretName')} ({', '.join(traits)})" if key.get("enabled") else None


def _still_reached(changes: Changes, change: Change, sources: Sequence[str]) -> tuple[str, list[str]]:
    """Says what machines of these users or tags reach after the deploy. The text is empty if that is nothing."""
    server = server_of([*changes.everywhere_before, *changes.everywhere], change.namespace)
    files = files_of(changes.everywhere, server)
    if not files and files_of(changes.everywhere_before, server):
        return "", []
    return reached(access_in(files) if files else None, sources)


def _left_behind(changes: Changes, change: Change, subject: str, start: str) -> Finding:
    """Reports the machines that stay when a resource leaves its user."""
    spec = change.get("spec")[0]
    user = str(at(spec, "name") or change.name)
    servers = [*changes.everywhere_before, *changes.everywhere]
    is_declared = any(
        item.kind == KIND
        and (at(item.body, "spec", "name") or item.name) == user
        and server_of(servers, item.namespace) == server_of(servers, change.namespace)
        for item in changes.everywhere
    )
    tags = list(map(str, items(at(spec, "preAuthKey", "tags"))))
    own, more = ("", []) if is_declared else _still_reached(changes, change, [user_alias(user)])
    tagged, more_tagged = _still_reached(changes, change, tags) if tags and change.removed else ("", [])
    parts = [start, "the user and its machines stay"]
    parts += [f"they can still reach {own}; to end that, use shut_out({json.dumps(user)})"] * bool(own)
    parts += [f"machines that joined as {', '.join(tags)} can still reach {tagged}"] * bool(tagged)
    return Finding(Level.CHECK if own or tagged else Level.ROUTINE, subject, "; ".join(parts), (*more, *more_tagged))


def _shut_out(changes: Changes, change: Change) -> Iterator[Finding]:
    specs = change.get("spec")
    old, new = (str(at(spec, "name") or change.name) if at(spec, "shutOut", "enabled") else None for spec in specs)
    change.reported = change.created or change.destroyed
    for field in ("name", "preAuthKey", "deletionPolicy", "shutOut"):
        change.take("spec", field)
    watches = [at(spec, "shutOut", "watchLogins") is not False for spec in specs]
    if old and old != new and not change.kept:
        text = "is no longer shut out, and may log in again; its machines stay logged out until then"
        text += f"; it gets {key}" if not new and (key := _key(specs[1])) else ""
        text += "; on removal it is deleted" * (not new and at(specs[1], "deletionPolicy") == "Delete")
        yield Finding(Level.CHECK, f"headscale user {old}", text)
    if not old and specs[0] and (before := str(at(specs[0], "name") or change.name)) != new:
        yield _left_behind(changes, change, f"headscale user {before}", "its resource goes to another user")
    if new and (old != new or watches[0] != watches[1]):
        text = "is shut out: its keys are expired and its machines are logged out; tagged machines stay"
        reach, more = _still_reached(changes, change, [user_alias(new)]) if watches[1] else ("", [])
        text += f"; for seconds after each new OIDC login, a machine can reach {reach}" * bool(reach)
        yield Finding(Level.CHECK, f"headscale user {new}", text, tuple(more))


def _goes_with_its_router(changes: Changes, change: Change) -> bool:
    """A router's user has only the machines of its pods, whose identities are deleted with them."""
    tags, after = items(at(change.old, "spec", "preAuthKey", "tags")), router_tags(changes.everywhere)
    gone = {(key[0], tag) for key, tag in router_tags(changes.everywhere_before).items() if key not in after}
    return (
        len(tags) == 1 and (change.namespace, str(tags[0])) in gone and change.name == str(tags[0]).removeprefix("tag:")
    )


def _user(changes: Changes, change: Change) -> Iterator[Finding]:
    old, new = change.get("spec")
    name, keys = f"headscale user {at(old or new, 'name') or change.name}", (_key(old), _key(new))
    level = Level.CHECK if keys[1] else Level.ROUTINE
    change.reported = change.created or change.destroyed
    if change.created:
        yield Finding(level, "", f"{name} is added in {change.namespace}, with {keys[1] or 'no key'}")
    elif change.destroyed and at(old, "deletionPolicy") == "Delete":
        yield Finding(Level.BLOCKED, "", f"{name} is deleted, with its machines")
    elif change.replaced:
        yield Finding(Level.ROUTINE, name, "its key is replaced; the user and its machines stay")
    elif change.destroyed and _goes_with_its_router(changes, change):
        yield Finding(
            Level.ROUTINE, name, "its key is expired; its router's machines stay in headscale's list, offline"
        )
    elif change.destroyed:
        yield _left_behind(changes, change, name, "its key is expired" if keys[0] else "is no longer declared")
    if not change.edited:
        return
    if keys[0] != keys[1]:
        change.take("spec", "preAuthKey")
        yield Finding(level, name, arrow(keys[0] or "no key", keys[1] or "no key"))
    if (names := change.take("spec", "name"))[0] != names[1]:
        moved = _left_behind(changes, change, name, f"its resource and key go to the user {show(names[1])}")
        yield replace(moved, level=Level.CHECK)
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
    if fields.keys() == {"attr", "target"}:
        return f"{words(fields['attr'])} for {words(fields['target'])}"
    if "src" not in fields or "dst" not in fields:
        return show(rule)
    start = f"{words(fields.pop('src'))} to {words(fields.pop('dst'))}"
    return start + "".join(f" ({key} {words(value)})" for key, value in sorted(fields.items()))


def _policy(changes: Changes, change: Change, key: str) -> Iterator[Finding]:
    old, new = map(_parsed_policy, change.get("data", key))
    if old is None or new is None or (old == new and change.get("data", key)[1] is None):
        return
    change.take("data", key)
    before, after = map(access_of, change.get("data", key))
    # A new ConfigMap may take the place of any policy, or of none.
    if before is None or after is None or not change.edited:
        yield from _edits(change, old, new, Level.CHECK)
        return
    for level, text, details in gains_and_losses(before, after, router_tags(changes.everywhere_before).values()):
        yield change.say(level, f"on the tailnet, {text}", details)
    evaluated = late_routes(old.get("autoapprovers")) == late_routes(new.get("autoapprovers"))
    yield from _edits(change, old, new, Level.ROUTINE if evaluated else Level.CHECK)


def _approvers(policy: dict[str, Any]) -> dict[str, Any]:
    """Takes the approvers of each route, and those of exit nodes, out of the policy."""
    found: dict[str, Any] = {}
    section = mapping(policy.get("autoapprovers"))
    for key in list(section):
        if key.lower() == "routes" and isinstance(section[key], dict):
            found |= {f"the route {route}": who for route, who in section.pop(key).items()}
        elif key.lower() == "exitnode" and isinstance(section[key], list):
            found["being an exit node"] = section.pop(key)
    if policy.get("autoapprovers") == {}:
        del policy["autoapprovers"]
    return found


def _edits(change: Change, old: dict[str, Any], new: dict[str, Any], adding: Level) -> Iterator[Finding]:
    """Lists what is edited. An addition is routine if another line has its effect."""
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
        yield from (change.say(adding, f"policy adds the {noun} {rule}") for rule in sorted(after - before))
        yield from (change.say(Level.ROUTINE, f"policy drops the {noun} {rule}") for rule in sorted(before - after))
    named = {
        "members": [mapping(side.pop("groups", None)) for side in (old, new)],
        "owners": [mapping(side.pop("tagowners", None)) for side in (old, new)],
        "approvers": [_approvers(side) for side in (old, new)],
    }
    for label, (olds, news) in named.items():
        for name in sorted({*olds, *news}):
            before, after = ({*map(show, items(side.get(name)))} for side in (olds, news))
            for level, verb, who in ((adding, "gains", after - before), (Level.ROUTINE, "loses", before - after)):
                if who:
                    yield change.say(level, f"policy: {name} {verb} the {label} {', '.join(sorted(who))}")
            if not before and not after and (name in olds) != (name in news):
                yield change.say(Level.ROUTINE, f"policy {'adds' if name in news else 'drops'} {name}, with no {label}")
    for difference in differences(old, new):
        level = Level.ROUTINE if difference.new is None or "tests" in difference.path else adding
        yield change.say(level, f"policy: {'; '.join(difference.lines())}")
