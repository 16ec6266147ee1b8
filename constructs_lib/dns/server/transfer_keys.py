"""The TSIG keys that a zone transfer must be signed with. Their secrets reach CoreDNS only as environment variables."""

import re
from collections.abc import Iterator, Mapping, Sequence

from constructs_lib.checks.arguments import short_hash
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import TSIG_VARIABLE, DeclaredTransferKey
from constructs_lib.dns.corefile.syntax import VARIABLE, Block
from constructs_lib.dns.server.config import Plugin
from constructs_lib.dns.zones.tsig import SECRET_FIX, secret_bytes
from constructs_lib.kube.image import Image
from constructs_lib.kube.refs import SecretRef
from constructs_lib.resources.secret import declared_secret
from constructs_lib.synth.site import Site

FIRST_VERSION = (1, 9, 4)  # of CoreDNS with the tsig plugin


def variables(keys: Mapping[str, SecretRef]) -> dict[str, SecretRef]:
    return {_variable(name): ref for name, ref in keys.items()}


def _variable(name: str) -> str:
    return f"{TSIG_VARIABLE}{short_hash(name).upper()}"


def plugin(keys: Mapping[str, SecretRef]) -> Plugin:
    # If a secret ends in a newline, as one from a file does, CoreDNS reads the next line as part of the same.
    secrets = (line for name in keys for line in (f"secret {name} {{${_variable(name)}}}", "#"))
    return Plugin("tsig", [*secrets, "require AXFR IXFR"], "transfer_keys")


def image_problems(image: Image) -> Iterator[str]:
    version = re.fullmatch(r"v?(\d+)\.(\d+)\.(\d+)", image.tag or "")
    if version and tuple(map(int, version.groups())) < FIRST_VERSION:
        needed = ".".join(map(str, FIRST_VERSION))
        yield f"transfer_keys needs CoreDNS {needed} or later, and image is {image.tag}; use a newer one"


def file_problems(site: Site, namespace: str, keys: Mapping[str, SecretRef]) -> Iterator[str]:
    """Checks each secret that comes from a file which is there at synth. Call this when every Secret is declared."""
    for name, ref in keys.items():
        content = secret._content(ref.key) if (secret := declared_secret(site, namespace, ref.name)) else None
        if content is not None and secret_bytes(content) is None:
            yield f"transfer_keys[{name!r}]: the file of the key {ref.key} of Secret {ref.name} {SECRET_FIX}"


def written_secrets(blocks: Sequence[Block]) -> Iterator[str]:
    """Yields a warning for each secret that the user wrote into a tsig plugin."""
    for tsig in (each for block in blocks for each in block.of("tsig")):
        if any(not VARIABLE.search(text) for line in tsig.option("secret") for text in line.arguments[1:]):
            yield (
                f"{tsig.place}: tsig has its secret as text, which puts that into the plan, the state and a ConfigMap; "
                "use transfer_keys=, or a {$VARIABLE} that env= takes from a Secret"
            )


def declared(keys: Mapping[str, SecretRef]) -> list[DeclaredTransferKey]:
    """`gatehouse verify` cannot find a Secret whose name only Terraform knows."""
    return [
        {"name": name, "secret": None if is_token(ref.name) or is_token(ref.key) else ref.name, "key": ref.key}
        for name, ref in keys.items()
    ]
