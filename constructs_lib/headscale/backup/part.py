"""The `backup=` argument of a Headscale: its checks, its second volume and its objects."""

from collections.abc import Sequence

from constructs_lib.headscale.backup.objects import BackupObjects
from constructs_lib.headscale.backup.settings import Backup
from constructs_lib.headscale.settings import Postgres
from constructs_lib.pods.deployment import Object
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.claims import Unique
from constructs_lib.synth.component import Component

DEFAULT_CLAIM = "headscale-backups"
_COPIES = Unique[str, str]("scheduled copies on the claim {}/{}", "give each a Backup(volume=) of its own")


class Backups:
    def __init__(
        self, arguments: Arguments, settings: Backup | None, database: Postgres | None, data: Volume | None
    ) -> None:
        self._claim: str | None = None
        self._objects = settings and BackupObjects(
            name=arguments.name,
            settings=settings,
            image=arguments.image(settings.image),
            postgres_image=arguments.image(settings.postgres_image),
            database=database,
        )
        if settings and settings.every:
            _check_volumes(arguments, data, settings.volume)

    def join(self, server: Component) -> None:
        """Call it before the server's release is made, which then waits for the second volume."""
        if self._objects and self._objects.settings.every:
            volume = self._objects.settings.volume or server._site.coordinator.shared(
                (server.cluster.identity, server.namespace, DEFAULT_CLAIM),
                lambda: Volume(server, "backups", name=DEFAULT_CLAIM, namespace=server.namespace, size="1Gi"),
            )
            server._claim(_COPIES(server.namespace, volume.name))
            server._depends_on.append(volume)
            self._claim = volume.name

    def added_to(self, objects: Sequence[Object]) -> Sequence[Object]:
        return self._objects.added_to(objects, self._claim) if self._objects else objects


def _check_volumes(arguments: Arguments, data: Volume | None, copies: Volume | None) -> None:
    if data and data.access_mode == "ReadWriteOncePod":
        arguments.add(
            f"{data.node.path} is ReadWriteOncePod, so no other pod can take the scheduled copies; use ReadWriteOnce"
        )
    if copies is None:
        return
    if (copies.cluster.identity, copies.namespace) != (arguments.cluster.identity, arguments.namespace):
        arguments.add(f"{copies.node.path} is in another namespace or cluster; declare it in this one")
    if copies is data:
        arguments.add("backup's volume is the server's own, so the copies would be lost with it; declare a second one")
    if copies.access_mode not in ("ReadWriteOnce", "ReadWriteMany"):
        arguments.add(
            f"{copies.node.path} is {copies.access_mode}, but the schedule writes to it while a command may read it; "
            "use ReadWriteOnce or ReadWriteMany"
        )
