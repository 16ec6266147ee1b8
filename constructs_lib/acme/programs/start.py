"""Prepares a new pod of the challenge server. Usage: start.py SETTINGS FOLDER

It makes the TSIG key here, so that Terraform and Helm never see it, and hands it to cert-manager through a Secret. It
also puts back the challenges that are under way, as cert-manager sends each one only once.
"""

import base64
import json
import os
import re
import secrets
import sys
import urllib.error
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypedDict

from .api import call

KEY_NAME = "gatehouse"
KEY_FIELD = "key"  # in the Secret
OWN_CONFIG = "own.conf"
PORT = 1053
TTL = 5


class ZoneSettings(TypedDict):
    name_servers: list[str]
    names: dict[str, str]


class Settings(TypedDict):
    secret: str
    """The API path of the Secret."""
    nameserver: str
    """This server, as the issuers name it."""
    zones: dict[str, ZoneSettings]


def files(settings: Settings, key: str, address: str, challenges: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Returns the files that Knot reads beside its configuration."""
    ours = [
        each["spec"]
        for each in challenges
        if each["spec"]["solver"].get("dns01", {}).get("rfc2136", {}).get("nameserver") == settings["nameserver"]
        and each.get("status", {}).get("processing")
        and re.fullmatch(r"[-\w]{43}", each["spec"]["key"], re.ASCII)
    ]
    listen = f"{'::' if ':' in address else '0.0.0.0'}@{PORT}"
    own = f"server:\n  listen: {listen}\nkey:\n  - id: {KEY_NAME}\n    algorithm: hmac-sha256\n    secret: {key}\n"
    result = {OWN_CONFIG: own}
    for origin, zone in settings["zones"].items():
        servers, names = zone["name_servers"], zone["names"]
        lines = [f"@ SOA {servers[0]} hostmaster 1 3600 600 86400 {TTL}", *(f"@ 300 NS {each}" for each in servers)]
        lines += [f"{names[each['dnsName']]} 60 TXT {each['key']}" for each in ours if each["dnsName"] in names]
        result[f"{origin}zone"] = "\n".join([f"$ORIGIN {origin}", f"$TTL {TTL}", *lines, ""])
    return result


def _challenges() -> Any:
    try:
        return call("/apis/acme.cert-manager.io/v1/challenges")["items"]
    except urllib.error.HTTPError as error:
        if error.code != HTTPStatus.NOT_FOUND:  # cert-manager may be installed later
            raise
        return []


def main(settings_file: str, folder: str) -> None:
    settings: Settings = json.loads(Path(settings_file).read_bytes())
    key = base64.b64encode(secrets.token_bytes(32)).decode()
    try:
        call(settings["secret"], {"data": {KEY_FIELD: base64.b64encode(key.encode()).decode()}})
        challenges = _challenges()
    except OSError as error:
        sys.exit(f"The API server did not take the key, or did not list the challenges: {error}")
    for name, text in files(settings, key, os.environ["POD_IP"], challenges).items():
        Path(folder, name).write_text(text, encoding="ascii")


if __name__ == "__main__":
    main(*sys.argv[1:])
