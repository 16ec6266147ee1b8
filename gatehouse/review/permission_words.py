"""The words that permissions are written in. A reviewer must be able to read them, so they are never a secret."""

from typing import Any

PERMISSION_WORDS = frozenset(
    "* get list watch create update patch delete deletecollection bind escalate impersonate "
    "read write set purge recover backup restore secrets configmaps pods services serviceaccounts".split()
)
_RULE_FIELDS = frozenset("verbs apiGroups resources resourceNames nonResourceURLs".split())


def is_permission_list(value: Any) -> bool:
    """True for a list of those words, or of a role's rules."""
    return isinstance(value, list) and bool(value) and all(map(_is_permission, value))


def _is_permission(member: Any) -> bool:
    if isinstance(member, dict):
        return "verbs" in member and member.keys() <= _RULE_FIELDS
    return isinstance(member, str) and member.lower() in PERMISSION_WORDS
