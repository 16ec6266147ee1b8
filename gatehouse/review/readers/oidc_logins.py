"""Reports who gains or loses an OIDC login at a headscale server.

An account must pass each list that is not empty. headscale looks at them only at a login, so no machine is logged out.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from constructs_lib.headscale.policy_words import user_alias
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, mapping
from gatehouse.review.model import UNKNOWN, Finding, Level
from gatehouse.review.readers.tailnet_access import shortened
from gatehouse.review.readers.tailnet_servers import access_in, reached, shut_out_of

_USERS, _DOMAINS, _GROUPS = "allowed_users", "allowed_domains", "allowed_groups"
_WORDS = {_USERS: "{}", _DOMAINS: "accounts at {}", _GROUPS: "members of the provider's group {}"}
_ANYONE = "(anyone)@"  # a user whom no policy names

Lists = dict[str, list[str]]


def take_lists(configs: Sequence[dict[str, Any]]) -> list[Lists] | None:
    """Takes the lists out of the old and the new configuration, unless a part of them is known only at apply."""
    sections = [mapping(each.get("oidc")) for each in configs]
    found = [{field: section.get(field) or [] for field in _WORDS} for section in sections]
    if UNKNOWN in json.dumps(found) or not all(isinstance(each, list) for side in found for each in side.values()):
        return None
    for section in sections:
        for field in _WORDS:
            section.pop(field, None)
    return [{field: sorted({*map(str, listed)}) for field, listed in side.items()} for side in found]


def findings(changes: Changes, change: Change, configs: Sequence[Any], old: Lists, new: Lists) -> Iterator[Finding]:
    was, becomes = (at(each, "oidc", "issuer") for each in configs)
    if UNKNOWN in f"{was}{becomes}":
        was = becomes = was and becomes
    if old == new and was == becomes:
        return
    lines = _Lines(changes, change)
    if was != becomes:
        if was:
            yield lines.leaving(f"the accounts of {was}")
        if becomes:
            limits = " and ".join(field for field in _WORDS if new[field])
            yield lines.joining(f"the accounts of {becomes}" + f" in {limits}" * bool(limits), new, "")
        return
    for field, words in _WORDS.items():
        before, after = old[field], new[field]
        if before and not after:
            who = f"accounts outside {field}" if any(new.values()) else "every account of the provider"
            yield lines.joining(f"{field} is now empty, so {who}", new, field)
        elif after and not before:
            listed, more = shortened(after, " and ")
            yield lines.leaving(f"accounts outside the new {field} ({listed})", more)
        else:
            for name in (name for name in before if name not in after):
                if field == _USERS:
                    yield lines.one_leaving(name)
                else:
                    others = ", unless they are in another of its groups," * (field == _GROUPS)
                    yield lines.leaving(words.format(name) + others)
            for name in (name for name in after if name not in before):
                yield lines.joining(words.format(name), new, field, user_alias(name) if field == _USERS else _ANYONE)


class _Lines:
    def __init__(self, changes: Changes, change: Change) -> None:
        self._change, self._access = change, access_in(mapping(at(change.after, "data")))
        self._shut_out = shut_out_of(changes, (change.namespace, change.name))

    def one_leaving(self, email: str) -> Finding:
        text = f"{email} can no longer log in with OIDC"
        if email.lower() in self._shut_out:
            return self._change.say(Level.ROUTINE, f"{text}, and is shut out")
        reach, more = reached(self._access, [user_alias(email)])
        if not reach:
            return self._change.say(Level.ROUTINE, f"{text}; their machines stay connected, and reach nobody else's")
        text += f"; their machines stay connected, and can still reach {reach}"
        return self._change.say(Level.CHECK, f"{text}; to end that, use shut_out({json.dumps(email)})", more)

    def leaving(self, who: str, details: Sequence[str] = ()) -> Finding:
        reach, more = self._reach_of_many()
        text = f"{who} can no longer log in with OIDC; their machines stay connected, and can still reach {reach}"
        return self._change.say(Level.CHECK, f"{text}; to end that, use shut_out() for each person", [*details, *more])

    def joining(self, who: str, lists: Lists, field: str, source: str = _ANYONE) -> Finding:
        """`field` is the list that changed, and is empty if `who` has named all the lists."""
        others = " and ".join(other for other in _WORDS if field and other != field and lists[other])
        reach, more = self._reach_of_many() if source == _ANYONE else reached(self._access, [source])
        text = f"{who} can now log in with OIDC" + f", if also in {others}" * bool(others)
        return self._change.say(Level.CHECK, f"{text}; their machines can reach {reach or 'no others'}", more)

    def _reach_of_many(self) -> tuple[str, list[str]]:
        """Only the provider knows who they are, so the policy may name some of them."""
        reach, more = reached(self._access, [_ANYONE])
        by_name = ["what the policy gives them by name"] * bool(self._access and self._access.limits)
        return ", and ".join(filter(None, [reach, *by_name])), more
