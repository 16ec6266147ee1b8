"""Who may reach what in a tailnet."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.files import user_path
from constructs_lib.headscale import hujson
from constructs_lib.headscale.policy_rules import Rules
from constructs_lib.headscale.policy_shape import POLICY, Word, shaped
from constructs_lib.headscale.policy_tests import Tests
from constructs_lib.kube.escaping import Encoder

MAX_LISTED_MISTAKES = 100

_Rules = Sequence[Mapping[str, Any]] | None


class HeadscalePolicy:
    """Who may reach what in a tailnet. The arguments are the fields of headscale's policy file, and rules are dicts.

    With neither `acls` nor `grants`, headscale allows everything. With `acls=[]` it allows nothing.

    Args:
        groups: The users in each group. Default: none.
        hosts: Names for addresses and networks. Default: none.
        tag_owners: Who may give each tag to a machine. Default: none.
        acls: Access rules. Default: none.
        grants: Access rules in the newer form. Default: none.
        ssh: Rules for Tailscale SSH. Default: none.
        auto_approvers: Whose routes and exit nodes are approved automatically. Default: none.
        node_attrs: Attributes for machines. Default: none.
        tests: Connections that the rules must accept or deny. They are evaluated here. Default: none.
        ssh_tests: The same checks for SSH. Default: none.
        randomize_client_port: Whether clients use a random port for WireGuard. Default: headscale's default.
    """

    def __init__(
        self,
        *,
        groups: Mapping[str, Sequence[str]] | None = None,
        hosts: Mapping[str, str] | None = None,
        tag_owners: Mapping[str, Sequence[str]] | None = None,
        acls: _Rules = None,
        grants: _Rules = None,
        ssh: _Rules = None,
        auto_approvers: Mapping[str, Any] | None = None,
        node_attrs: _Rules = None,
        tests: _Rules = None,
        ssh_tests: _Rules = None,
        randomize_client_port: bool | None = None,
    ) -> None:
        fields = {
            "groups": groups,
            "hosts": hosts,
            "tagOwners": tag_owners,
            "acls": acls,
            "grants": grants,
            "ssh": ssh,
            "autoApprovers": auto_approvers,
            "nodeAttrs": node_attrs,
            "tests": tests,
            "sshTests": ssh_tests,
            "randomizeClientPort": randomize_client_port,
        }
        self._json, self._undecided_tests = _checked(fields, "HeadscalePolicy")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "HeadscalePolicy":
        """Reads a policy file, and reports every mistake in it with its line.

        Args:
            path: A HuJSON or JSON file.
        """
        file, policy = user_path("HeadscalePolicy.from_file: path", path), cls()
        policy._json, policy._undecided_tests = _checked(hujson.read(file), os.fspath(path))
        return policy

    def to_dict(self) -> dict[str, Any]:
        """Returns the policy as the server gets it: without comments, and with every field in its usual spelling."""
        document: dict[str, Any] = json.loads(self._json)
        return document

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HeadscalePolicy) and self._json == other._json

    def __hash__(self) -> int:
        return hash(self._json)


def checked_fields(document: object) -> dict[str, Any]:
    """Returns a parsed policy as `to_dict` would, without running its tests."""
    fields: dict[str, Any] = json.loads(_checked(document, "policy", run_tests=False)[0])
    return fields


def _checked(document: object, source: str, *, run_tests: bool = True) -> tuple[str, list[str]]:
    """Returns the policy as JSON, and the paths of the tests whose result depends on the server's machines."""
    found: list[tuple[int, str]] = []

    def report(word: Word, message: str) -> None:
        place = f"{source}:{word.line}" if word.line else source
        found.append((word.line or 0, f"{place}: {word.path or 'the policy'} {message}"))

    policy = shaped(POLICY, document, Word.at("", "", None), report)
    if policy is not None:
        Rules(policy, report).check()
    tests = Tests(policy, report)
    if not found:
        Encoder().encode(policy, f"{source}: policy")  # for the free-form values of `app`
        if run_tests:
            tests.run()
    if found:
        messages = list(dict.fromkeys(message for _, message in sorted(found, key=lambda each: each[0])))
        more = [f"{source}: and {len(messages) - MAX_LISTED_MISTAKES:,} more"] * (len(messages) > MAX_LISTED_MISTAKES)
        raise ConfigError(*messages[:MAX_LISTED_MISTAKES], *more)
    return json.dumps(policy, sort_keys=True), [word.path for word in tests.undecided]
