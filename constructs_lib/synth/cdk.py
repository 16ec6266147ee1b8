"""The one module that imports CDKTF. It gives the names of `cdktn` (CDK Terrain) instead when the app uses that.

The two packages have the same API, but their classes do not mix, and ours are built on one of them. So the choice is
made once, when the first construct is imported.
"""

import inspect
import sys
from importlib.util import find_spec

from constructs import IConstruct

from constructs_lib.checks.errors import ConfigError


def _app_uses_cdktn() -> bool:
    if "cdktf" in sys.modules or "cdktn" in sys.modules:
        return "cdktf" not in sys.modules
    # Neither is imported yet. A file that is importing us now may name cdktn in a later line.
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "<module>" and "cdktn" in frame.f_code.co_names:
            return find_spec("cdktn") is not None
    return False


USES_CDKTN = _app_uses_cdktn()  # a project on cdktn tells mypy so, with `always_true = ["USES_CDKTN"]`
PACKAGE, OTHER_PACKAGE = ("cdktn", "cdktf") if USES_CDKTN else ("cdktf", "cdktn")

if not USES_CDKTN:
    from cdktf import *  # noqa: F403
else:
    from cdktn import *  # type: ignore  # noqa: F403


def check_package(construct: IConstruct) -> None:
    """Refuses a construct that is built on the package that we did not choose."""
    if OTHER_PACKAGE in sys.modules and any(
        base.__module__.partition(".")[0] == OTHER_PACKAGE for base in type(construct).__mro__
    ):
        raise ConfigError(
            f"{construct.node.path or 'the app'}: this {type(construct).__name__} is built on {OTHER_PACKAGE}, but "
            f"Gatehouse is using {PACKAGE}, and an app cannot mix the two; import only one of them, and only the "
            "provider packages that are built on it"
        )
