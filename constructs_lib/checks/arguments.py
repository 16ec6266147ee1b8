"""Checks on names and numbers that several constructs share. The rules are those of Kubernetes' validation package."""

import hashlib
import ipaddress
import re
from collections.abc import Mapping

from constructs_lib.checks.errors import Problems, shown
from constructs_lib.checks.tokens import is_token

MAX_LABEL_LENGTH = 63  # DNS1123LabelMaxLength
MAX_SUBDOMAIN_LENGTH = 253  # DNS1123SubdomainMaxLength
MAX_RELEASE_NAME_LENGTH = 53  # ValidateReleaseName in Helm
MAX_CONFIG_MAP_BYTES = 2**20  # MaxSecretSize
MAX_DEPTH = 64  # of nested values; far above any chart, and stops a value that contains itself
MAX_PORT = 65535
MAX_INT32 = 2**31 - 1

LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_LABEL_VALUE = r"[a-zA-Z0-9](?:[-._a-zA-Z0-9]{0,61}[a-zA-Z0-9])?"
_DATA_KEY = re.compile(r"(?!\.\.|\.\Z)[-._a-zA-Z0-9]{1,253}")


def check_name(
    problems: Problems, argument: str, value: object, *, limit: int = MAX_LABEL_LENGTH, dots: bool = False
) -> None:
    """Checks the name of a Kubernetes object."""
    if is_token(value):
        problems.add(f"{argument} is a CDKTF token, but Terraform addresses are made from it; write the name itself")
    elif not isinstance(value, str) or not re.fullmatch(rf"{LABEL}(?:\.{LABEL})*" if dots else LABEL, value):
        allowed = "'-' and '.'" if dots else "and '-'"
        problems.add(
            f"{argument} {shown(value)} is not a Kubernetes name; pass {argument}= with lower-case letters, digits, "
            f"{allowed}, and a letter or digit at each end"
        )
    elif len(value) > limit:
        problems.add(f"{argument} {shown(value)} has {len(value)} characters; shorten it to {limit}")


def check_data_key(problems: Problems, value: object) -> None:
    """Checks a key of a Secret or a ConfigMap."""
    if not isinstance(value, str) or not _DATA_KEY.fullmatch(value):
        problems.add(f"key {shown(value)} is not allowed; use up to 253 letters, digits, '-', '_' and '.'")


def check_metadata(
    problems: Problems, labels: Mapping[str, str] | None, annotations: Mapping[str, str] | None
) -> dict[str, dict[str, str]]:
    """Checks labels and annotations. Returns the ones that are not empty, as fields of an object's metadata."""
    fields = {"labels": problems.texts("labels", labels), "annotations": problems.texts("annotations", annotations)}
    rule = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
    for field, texts in fields.items():
        prefix = rf"(?{'i' * (field == 'annotations')}:{LABEL}(?:\.{LABEL})*/)?"
        for key, text in texts.items():
            if not isinstance(key, str) or not re.fullmatch(prefix + _LABEL_VALUE, key):
                problems.add(f"{field} has the key {shown(key)}; use {rule}, after an optional 'domain/'")
            if field == "labels" and text and not is_token(text) and not re.fullmatch(_LABEL_VALUE, str(text)):
                problems.add(f"labels[{shown(key)}] is {shown(text)}; use {rule}")
    return {field: texts for field, texts in fields.items() if texts}


def check_number(problems: Problems, argument: str, value: object, low: int, high: int = MAX_INT32) -> None:
    if not is_token(value) and not (type(value) is int and low <= value <= high):
        problems.add(f"{argument} is {shown(value)}; use a whole number from {low} to {high}")


def check_port_range(problems: Problems, argument: str, value: object) -> None:
    match value:
        case (int(low), int(high)) if 1 <= low <= high <= MAX_PORT:
            pass
        case _:
            problems.add(f"{argument} is {shown(value)}; write (first, last), within 1 to {MAX_PORT}")


def is_ip_address(value: object) -> bool:
    if not isinstance(value, str) or "%" in value:
        return False
    try:
        ipaddress.ip_address(value)
    except ValueError:
        return False
    return True


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def release_name(prefix: str, text: str) -> str:
    """Returns `prefix-text`, or a stable substitute if Helm would refuse that. The result must never change."""
    name = f"{prefix}-{text}"
    if len(name) <= MAX_RELEASE_NAME_LENGTH and re.fullmatch(LABEL, name):
        return name
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].rstrip("-")
    return f"{readable}-{short_hash(text)}"
