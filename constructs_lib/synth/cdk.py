"""The one module that imports CDKTF. It gives the names of `cdktn` (CDK Terrain) instead when the app uses that.

The two packages have the same API, but their classes do not mix, and ours are built on one of them. So the choice is
made once, when the first construct is imported.
"""

import re
import sys
import traceback
from importlib.util import find_spec
from types import CodeType

from constructs_lib.checks.errors import ConfigError

_NOTHING_IMPORTED = not sys.modules.keys() & {"cdktf", "cdktn"}


def _importers() -> list[tuple[CodeType, int]]:
    """Returns the app's files that are importing this one now, the nearest first, each with its current line."""
    return [
        (frame.f_code, line)
        for frame, line in traceback.walk_stack(sys._getframe())
        if frame.f_code.co_name == "<module>"
        and not frame.f_globals.get("__name__", "").startswith(("constructs_lib.", "gatehouse."))
    ]


_IMPORTERS = _importers()


def _app_uses_cdktn() -> bool:
    if not _NOTHING_IMPORTED:
        return "cdktf" not in sys.modules
    # A file that is importing us now may name cdktn in a later line.
    return any("cdktn" in code.co_names for code, _ in _IMPORTERS) and find_spec("cdktn") is not None


USES_CDKTN = _app_uses_cdktn()  # a project on cdktn tells mypy so, with `always_true = ["USES_CDKTN"]`

if not USES_CDKTN:
    from cdktf import *  # noqa: F403
else:
    from cdktn import *  # type: ignore  # noqa: F403


def refuse_both_packages(place: str) -> None:
    """Refuses an app that imports both. At synth it would be too late, as cdktn fails first on cdktf's resources."""
    if "cdktf" in sys.modules and "cdktn" in sys.modules:
        providers = [name for name in sys.modules if re.fullmatch(r"cdkt[fn]_\w*provider_\w+", name)]
        through = "".join(f"; {name} imports {name.partition('_')[0]}" for name in sorted(providers))
        if _NOTHING_IMPORTED and not USES_CDKTN and _IMPORTERS:
            code, line = _IMPORTERS[0]
            raise ConfigError(
                f"{place}: the app imports cdktn, but Gatehouse had already chosen cdktf at {code.co_filename}:{line}"
                f"{through}. The two do not work together; import cdktn before that line, and never import cdktf"
            )
        raise ConfigError(
            f"{place}: the app imports both cdktf and cdktn, whose constructs do not work together{through}. "
            "Import one of the two, and only the provider packages that are built on it"
        )
