"""Recognises secrets that the plan does not mark, by a field's name or by the shape of the value."""

import re
from typing import Any

from gatehouse.review.password_hashes import without_hashes
from gatehouse.review.permission_words import is_permission_list

SECRET, NEW_SECRET = "(secret)", "(another secret)"

_WORDS = r"pass(?:word|wd|phrase)?|requirepass|pwd|secrets?|token|credentials?"
_KEYS = r"(?:api|auth|access|private|secret|client|encryption|signing|master|license)[-_. ]?key"
_TELLING = re.compile(rf"\b(?:{_WORDS}|{_KEYS})\b|\bkey\.pem$|\.key$|last applied conf")
_HARMLESS = re.compile(
    r"\b(existing|pull|automount|proxy pass|tls secret|from|max)\b|\b(names?|refs?|file|path|ttl|url|mode)$"
)

_NAME = rf"(?<!by)(?<!proxy_)(?:{_WORDS}|{_KEYS})(?:_\w{{1,40}})?"
_VALUE = r"""(?!"?\((?:another )?secret\))(?:\\?"[^"]*"|'[^']*'|[^\s&;]+?(?="[],}]|[\s&;]|\Z))"""
_PRIVATE_KEY = re.compile(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\Z)")
# A match is replaced by SECRET, except for its first group.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"()(?:\b(?:hskey|tskey|glpat)-[-\w]+|\b(?:gh[pousr]|github_pat)_\w+)",
        r"()LS0tLS1CRUdJTi[\w+/]{0,20}?(?:BQUklWQVRF|UFJJVkFUR|FBSSVZBVE)[\w+/=]*",  # a private key in base64
        r"(://[^/\s:@]*:)(?!\d+/)[^\s@]{1,500}(?=@)",
        r"(?i)(\b(?:bearer|basic) )(?![a-z]+\b(?![-+/=.]))[-\w.~+/]{12,}=*",
        rf"(?i)({_NAME}=|(?<!\S)--?[-\w]{{0,40}}?{_NAME} (?!-)|\brequirepass ){_VALUE}",
        rf"(\b(?:secret \S+\.|aws_access_key \S+) ){_VALUE}",  # in a Corefile
        # In a rule of Traefik's, the value that a header or a parameter must have.
        r"""(\b(?:Headers?|Query)(?:Regexp)?\(\s*\\?[`"][^`"]{1,200}[`"]\s*,\s*(`|\\?"))(?:(?!\2).)+""",
    )
]
_SETTING = re.compile(
    rf"""(?i)({_NAME}(?:\\?["']:|: | +=) *+|^\s*[-\w.]{{0,60}}?{_NAME}=)(?![|>]|"?\(secret\))"""
    r"""(?!(?<=secrets: )(?:read|write)\s*$)(?:"[^"]*"|.+)"""
)
_BLOCK = re.compile(rf"(?im)^( *)([-\w.]{{0,60}}?{_NAME}: *)[|>].*(?:\n\1 .*)+")


def is_secret_name(name: object) -> bool:
    return bool(_TELLING.search(_words(name))) and not is_harmless_name(name)


def is_harmless_name(name: object) -> bool:
    return bool(_HARMLESS.search(_words(name)))


def _words(name: object) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-_]", " ", str(name)).lower()


def is_secret_object(value: Any) -> bool:
    """True for a Secret's manifest, or for text that contains one."""
    if isinstance(value, str):
        return bool(re.search(r"""\bkind["']?: *["']?Secret\b""", value))
    return isinstance(value, dict) and value.get("kind") == "Secret" and "metadata" in value


def without_shapes(text: str) -> str:
    """Hides the single words that look like secrets. It is safe to use on a whole sentence."""
    text = _PRIVATE_KEY.sub(SECRET, text)
    for shape in _SHAPES:
        text = shape.sub(rf"\1{SECRET}", text)
    return without_hashes(text, SECRET)


def without_secrets(value: Any) -> Any:
    """Hides the secrets in one value. A setting such as `password: ...` is hidden to the end of its line."""
    if is_secret_object(value):
        return SECRET
    if isinstance(value, dict):
        named = is_secret_name(value.get("name"))
        telling = {key for key in value if is_secret_name(key) or (named and key == "value")}
        return {
            key: SECRET if key in telling and not is_permission_list(member) else without_secrets(member)
            for key, member in value.items()
        }
    if isinstance(value, list):  # as in ["--password", "hunter2"]
        flags = [isinstance(word, str) and re.fullmatch(r"-[-\w]+", word) and is_secret_name(word) for word in value]
        return [SECRET if flag else without_secrets(word) for flag, word in zip([False, *flags], value, strict=False)]
    if not isinstance(value, str):
        return value
    lines = _BLOCK.sub(rf"\1\2{SECRET}", _PRIVATE_KEY.sub(SECRET, value)).split("\n")
    return without_shapes("\n".join(_SETTING.sub(rf"\1{SECRET}", line) for line in lines))
