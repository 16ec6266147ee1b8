"""Says why the pods of a release are not ready, or why its last deploy failed."""

from gatehouse.health.cause import Cause, Kind
from gatehouse.health.current import Health, causes, health_of
from gatehouse.health.past import Failure, last_failure

__all__ = ["Cause", "Failure", "Health", "Kind", "causes", "health_of", "last_failure"]
