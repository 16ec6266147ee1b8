"""Compares a declared Secret with the cluster. A value is compared in memory, and only its key is ever named."""

import base64
import binascii
import os
import unicodedata
from collections.abc import Iterable, Iterator

from constructs_lib.contract import PLACEHOLDER
from constructs_lib.kube.certificates import Certificate, certificates_in, content_of, described
from gatehouse.review.judge import printable
from gatehouse.verify.declared import DeclaredResource
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.problem import Problem, deploy_it, differs, missing
from gatehouse.verify.wildcards import matches

_FILLED_BY_KUBERNETES = "kubernetes.io/service-account-token"


def secret_problems(secret: DeclaredResource, live: LiveCluster) -> list[Problem]:
    if not (found := live.find("secret", secret.namespace, secret.name)):
        return [missing(secret)]
    lines = list(_differences(secret, found))
    # Terraform sends the values again only if the revision that it stored is not the declared one.
    advice = f"{deploy_it(secret)} If its plan has no change for this Secret, raise the Secret's revision= first."
    return [differs(secret, lines, advice)] if lines else []


def certificate_files(resources: Iterable[DeclaredResource]) -> dict[tuple[str, str, str], Certificate]:
    """Returns the certificate in each declared `tls.crt` file, by its Secret's context, namespace and name."""
    files = ((each, file) for each in resources if (file := each.file("tls.crt")))
    chains = ((each, certificates_in(content_of(file) or b"")) for each, file in files)
    return {(each.stack.context, each.namespace, each.name): chain[0] for each, chain in chains if chain}


def values_of(secret: Object) -> dict[str, bytes]:
    return {key: base64.b64decode(text or "") for key, text in secret.get("data", {}).items()}


def _differences(secret: DeclaredResource, found: Object) -> Iterator[str]:
    values, wanted_type = values_of(found), secret.body.get("type", "Opaque")
    if not matches(wanted_type, found["type"]):
        yield f"its type {found['type']} -> {wanted_type}"
    for key in sorted({*secret.sources, *values}):
        if key not in values:
            yield f"its key {key} is declared, but not in the cluster"
        elif key not in secret.sources:
            if wanted_type != _FILLED_BY_KUBERNETES:
                yield f"its key {key} is in the cluster, but not declared"
        elif (file := secret.file(key)) and (content := content_of(file)) not in (None, values[key]):
            old, new = certificates_in(values[key]), certificates_in(content or b"")
            if old and new and old != new:
                yield f"its certificate {key} is renewed: {described(old)} -> {described(new)}"
            else:
                yield f"its key {key} is not what the file {printable(file.name)} holds"
        elif (variable := secret.variable(key)) and _variable_differs(secret, variable, values[key]):
            yield f"its key {key} is not what {variable} holds"


def _variable_differs(secret: DeclaredResource, variable: str, value: bytes) -> bool:
    """A variable that is not set says nothing, as only a deploy needs it."""
    if (given := os.environ.get(variable, "")) in ("", PLACEHOLDER):
        return False
    if "binary_data_wo" in secret.raw:
        try:
            return base64.b64decode(given) != value
        except (binascii.Error, ValueError):
            return True
    # Terraform normalises text, and the provider drops a byte order mark.
    texts = (os.fsencode(given).decode(errors="replace"), value.decode(errors="replace"))
    return len({unicodedata.normalize("NFC", text).lstrip("\ufeff") for text in texts}) > 1
