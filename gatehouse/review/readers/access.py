"""Reports permissions and Secrets."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from constructs_lib.contract import CERTIFICATE_ANNOTATION, KEYS_ANNOTATION
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, has_only, items, mapping
from gatehouse.review.fields import arrow
from gatehouse.review.model import UNKNOWN, Finding, Level

SECRET_FIELDS = ("data", "stringData", "binaryData")
KEYS_LISTED = f"Secrets get the annotation {KEYS_ANNOTATION}, which names their keys"
_RULE = "verbs apiGroups resources resourceNames nonResourceURLs"


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.of("Role", "ClusterRole"):
        yield from _role(change)
    for change in changes.of("RoleBinding", "ClusterRoleBinding"):
        yield from _binding(change)
    for change in changes.of("Secret"):
        yield from _secret(change)


def _permissions(rules: Any) -> set[tuple[str, str]]:
    found = set()
    for rule in items(rules):
        fields = ([str(word or "") for word in items(rule.get(field))] or [""] for field in _RULE.split())
        for verb, group, resource, name, url in itertools.product(*fields):
            found.add((" ".join(filter(None, (".".join(filter(None, (resource, group))), name, url))), verb))
    return found


def _is_plain(listed: Any, fields: str, kind: type) -> bool:
    """True if `listed` is a list of dicts that have only the named `fields`, with values of the type `kind`."""
    members = listed if isinstance(listed, list) else [listed] * (listed is not None)
    values = (value for member in members for value in mapping(member).values() if value is not None)
    shaped = all(isinstance(member, dict) and member for member in members) and isinstance(listed, list | None)
    return shaped and has_only(listed, fields) and all(isinstance(value, kind) for value in values)


def _in_words(permissions: set[tuple[str, str]]) -> str:
    verbs: dict[str, list[str]] = defaultdict(list)
    for what, verb in sorted(permissions):
        verbs[what].append(verb)
    things: dict[str, list[str]] = defaultdict(list)
    for what, listed in verbs.items():
        things["/".join(listed)].append(what)
    return "; ".join(f"{verb} {', '.join(whats)}" for verb, whats in things.items())


def _role(change: Change) -> Iterator[Finding]:
    if not all(_is_plain(rules, _RULE, list) for rules in change.get("rules")):
        return
    old, new = map(_permissions, change.take("rules"))
    change.reported = not change.edited and bool(old or new)
    if new - old:
        yield change.say(Level.CHECK, f"{change.kind} may {'now ' * change.edited}{_in_words(new - old)}")
    wild = [(what.replace("*.*", "*"), verb) for what, verb in new if "*" in what + verb]
    if lost := {had for had in old - new if not any(all(map(fnmatchcase, had, has)) for has in wild)}:
        yield change.say(Level.ROUTINE, f"{change.kind} may no longer {_in_words(lost)}")


def _grants(body: Any) -> set[tuple[str, str]]:
    role = f"{at(body, 'roleRef', 'kind')} {at(body, 'roleRef', 'name')}"
    return {
        (f"{who.get('kind')} {who.get('namespace') or ''}/{who.get('name')}".replace(" /", " "), role)
        for who in items(at(body, "subjects"))
    }


def _binding(change: Change) -> Iterator[Finding]:
    plain = (_is_plain(subjects, "apiGroup kind name namespace", str) for subjects in change.get("subjects"))
    if not all(plain) or not all(_grants(body) for body in (change.before, change.after) if body is not None):
        return
    old, new = _grants(change.before), _grants(change.after)
    for path in (("subjects",), ("roleRef", "kind"), ("roleRef", "name")):
        change.take(*path)
    change.reported = not change.edited
    where = f"in {change.namespace}" if change.namespace else "in the whole cluster"
    for level, verb, pairs in ((Level.CHECK, "gives", new - old), (Level.ROUTINE, "no longer gives", old - new)):
        if pairs:
            text = f"{verb} {min(pairs)[1]} {where} to {', '.join(who for who, _ in sorted(pairs))}"
            yield Finding(level, change.subject, text, follows=not change.edited)  # on the line of its Role


def _secret(change: Change) -> Iterator[Finding]:
    said, lost = [], False
    held = {key for field in SECRET_FIELDS for key in mapping(at(change.new, field))}
    for field in SECRET_FIELDS:
        old, new = change.take(field)
        if not all(isinstance(side, dict | None) for side in (old, new)):
            said += [f"its values {'are known only at apply' if str(new).startswith(UNKNOWN) else 'change'}"] * (
                old != new
            )
            continue
        old, new = mapping(old), mapping(new)
        lost |= any(key not in held for key in old)
        for key in sorted(key for key in {*old, *new} if old.get(key) != new.get(key)):
            said.append(f"its key {key} {'is added' if key not in old else 'changes' if key in new else 'is removed'}")
    revisions = [change.take(field) for field in ("dataWoRevision", "binaryDataWoRevision")]
    had, has = change.take("metadata", "annotations", CERTIFICATE_ANNOTATION)
    if had != has:
        renewed = f"its certificate is renewed: {arrow(had, has)}" if had else f"has the certificate {has}"
        said.append(renewed if has else f"no longer has the certificate {had}")
    listed, lists = ({*str(side or "").split()} for side in change.take("metadata", "annotations", KEYS_ANNOTATION))
    if listed and lists:
        said += [f"its key {key} is {'added' if key in lists else 'removed'}" for key in sorted(listed ^ lists)]
        lost |= bool(listed - lists)
    elif listed != lists and change.edited:
        yield Finding(Level.ROUTINE, "", KEYS_LISTED if lists else f"Secret {change.subject} no longer lists its keys")
    if any(old != new for old, new in revisions):
        said.append("its values are sent again")
    if said and change.edited:
        yield Finding(Level.CHECK if lost else Level.ROUTINE, f"Secret {change.subject}", "; ".join(said))
