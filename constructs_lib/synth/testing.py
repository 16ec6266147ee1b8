"""Synthesizes one stack for a user's unit test."""

import json
from typing import Any

from constructs_lib.checks.errors import VALIDATION_FAILED, ConfigError, checks_types
from constructs_lib.synth.cdk import TerraformStack, Testing
from constructs_lib.synth.coordinator import Coordinator


@checks_types
def synthesize(stack: TerraformStack) -> dict[str, Any]:
    """Returns a stack's Terraform JSON as a dict, or raises a `ConfigError` that lists every mistake in the app.

    It is meant for unit tests. It does not write the port lock file, and it reads no cluster for `adopt=True`.

    Args:
        stack: A stack of a finished app. No construct can be added to the app afterwards.
    """
    coordinator = Coordinator.of(stack)
    coordinator.for_deploy = False
    coordinator.resolve_app()
    if coordinator.problems:
        raise ConfigError(*coordinator.problems)
    try:
        document: dict[str, Any] = json.loads(Testing.synth(stack, True))
    except RuntimeError as error:  # a validation of CDKTF's or of the user's
        if VALIDATION_FAILED not in str(error):
            raise
        raise ConfigError(*map(str.strip, str(error).split("\n\n")[0].splitlines()[1:])) from None
    return document
