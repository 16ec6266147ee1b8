"""The one module that imports CDKTF. It gives the names of `cdktn` (CDK Terrain) instead when the app uses that.

The two packages have the same API, but their classes do not mix, and ours are built on one of them. So the choice is
made once, when the first construct is imported.
"""

import re
import sys
import traceback
from importlib.util import find_spec

from constructs_lib.checks.errors import ConfigError


def _app_uses_cdktn() -> bool:
    if "cdktf" in sys.modules or "cdktn" in sys.modules:
        return "cdktf" not in sys.modules
    # Neither is imported yet. A file that is importing us now may name cdktn in a later line.
    importers = [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_globals is not globals()]
    named = any(code.co_name == "<module>" and "cdktn" in code.co_names for code in importers)
    return named and find_spec("cdktn") is not None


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
        raise ConfigError(
            f"{place}: the app imports both cdktf and cdktn, whose constructs do not work together{through}. "
            "Import one of the two, and only the provider packages that are built on it"
        )
