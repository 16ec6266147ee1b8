"""Recognises CDKTF tokens by their encoding, so that values can skip checks on them without starting Node."""

import re
import struct

_STRING = r"\$\{TfToken\[[\w:.-]+\]\}"
_NUMBER_AS_TEXT = r"-8\.109562\d+e\+298"
_IN_TEXT = re.compile(f"({_STRING}|{_NUMBER_AS_TEXT})")
_LIST_OR_MAP = re.compile(r"[#&]\{TfToken\[[\w:.-]+\]\}")
# The top 16 bits of the doubles in cdktf's tokens/private/encoding.ts.
_NUMBER_BITS = b"\xfd\xff"
_NUMBER_LIST_BITS = b"\xfb\xff"


def split_tokens(text: str) -> list[str]:
    """Splits text around its tokens. The even items are literal text, and the odd items are tokens."""
    return _IN_TEXT.split(text)


def is_token(value: object) -> bool:
    """True if only Terraform knows `value`: it is a token of any type, or text that contains one."""
    match value:
        case str():
            return _IN_TEXT.search(value) is not None
        case float():
            return struct.pack(">d", value).startswith(_NUMBER_BITS)
        case [float() as only]:
            return struct.pack(">d", only).startswith(_NUMBER_LIST_BITS)
        case [str() as only]:
            return _LIST_OR_MAP.fullmatch(only) is not None
        case dict() if len(value) == 1:
            return _LIST_OR_MAP.fullmatch(str(next(iter(value)))) is not None
    return hasattr(value, "__jsii_ref__") and hasattr(value, "resolve")


def terraform_text(text: str) -> str:
    """Escapes `text` for a Terraform string, leaving its tokens alone."""
    parts = split_tokens(text)
    # Terraform's own escape, `$${`, cannot follow another `$`, and a final `$` would turn a token into that escape.
    parts[::2] = (re.sub(r"[$%](?=[$%]*(?:\{|\Z))", r'${"\g<0>"}', part) for part in parts[::2])
    return "".join(parts)
