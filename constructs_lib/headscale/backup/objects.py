"""Adds what takes copies to the Kubernetes objects of a Headscale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from constructs_lib import contract
from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.tokens import is_token
from constructs_lib.headscale.backup import pods, postgres, schedule
from constructs_lib.headscale.backup.copier import names
from constructs_lib.headscale.backup.settings import Backup
from constructs_lib.headscale.settings import DATA_FOLDER, Postgres
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.image import Image
from constructs_lib.kube.merging import merged
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.synth.cdk import Token

_RESOURCES = Resources(cpu="10m", memory="32Mi")
_CONNECT_SECONDS = "20"


@cache
def _program() -> list[Lines]:
    files = sorted(Path(names.__file__).parent.glob("*.py"))
    return [Lines(file.name, tuple(file.read_text(encoding="ascii").splitlines())) for file in files]


@dataclass(frozen=True, kw_only=True)
class BackupObjects:
    name: str
    """The server's."""
    settings: Backup
    image: Image
    postgres_image: Image
    database: Postgres | None

    def added_to(self, objects: Sequence[Object], claim: str | None) -> list[Object]:
        """Takes the server's objects with `pod_spec` merged in, so that the copies are taken as the server runs."""
        (server,) = (each for each in objects if each["kind"] == "StatefulSet")
        spec = self._server_pod(server["spec"]["template"]["spec"])
        changed = merged(server, {"spec": {"template": {"spec": spec}}})
        files = [*_program(), *([Lines(postgres.FILE, tuple(postgres.SCRIPT.splitlines()))] if self.database else [])]
        program = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": self._metadata}
        return [
            {**program, "data": {file.name: file for file in files}},
            *(changed if each is server else each for each in objects),
            *([self._cron_job(spec, server["spec"]["selector"], claim)] if claim else []),
        ]

    @property
    def _metadata(self) -> Object:
        return {"name": self.name + names.SUFFIX, "labels": contract.selector(names.APPLICATION, self.name)}

    def _server_pod(self, spec: Object) -> Object:
        main = spec["containers"][0]
        containers = [self._container(names.CONTAINER, self.image, names.COMMAND, main)]
        if self.database:
            containers.insert(0, self._postgres_container(self.database, main))
        volumes = [
            {"name": names.PROGRAM_VOLUME, "configMap": {"name": self._metadata["name"]}},
            {"name": names.WORK_VOLUME, "emptyDir": {}},
        ]
        first = spec.get("initContainers") or ()
        for ours, theirs in ((containers, [*first, *spec["containers"]]), (volumes, spec["volumes"])):
            for name in {each["name"] for each in ours} & {each.get("name") for each in theirs}:
                raise ConfigError(f"pod_spec uses the name {name!r}, which backup= needs; choose another")
        # Ours are last, as the user's may prepare the volume or open the way to the database.
        return {**spec, "initContainers": [*first, *containers], "volumes": [*spec["volumes"], *volumes]}

    def _container(self, name: str, image: Image, command: Sequence[str], main: Object) -> Object:
        identity = {key: value for key, value in main["securityContext"].items() if key.startswith("runAs")}
        variables = {
            names.DATA: DATA_FOLDER,
            names.WORK: names.WORK_FOLDER,
            names.DATABASE: names.POSTGRES if self.database else names.SQLITE,
            names.SERVER_IMAGE: main["image"],
        }
        return {
            **deployment.container(name, image, _RESOURCES, readOnlyRootFilesystem=True, **identity),
            "workingDir": "/app",
            "command": command,
            "args": ["start"],
            "env": _env(variables),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [
                {"name": names.PROGRAM_VOLUME, "mountPath": f"/app/{names.PACKAGE}"},
                {"name": names.WORK_VOLUME, "mountPath": names.WORK_FOLDER},
                *(mount for mount in main["volumeMounts"] if mount["mountPath"] == DATA_FOLDER),
            ],
        }

    def _postgres_container(self, database: Postgres, main: Object) -> Object:
        """headscale's driver reads libpq's variables, so those of the server, and the files that they name, serve."""
        container = self._container(names.POSTGRES_CONTAINER, self.postgres_image, postgres.COMMAND, main)
        given = [each for each in main["env"] if each["name"].startswith("PG")]
        ours = {
            "PGHOST": database.host,
            "PGPORT": Token.as_string(database.port) if is_token(database.port) else str(database.port),
            "PGDATABASE": database.name,
            "PGUSER": database.user,
            "PGSSLMODE": database.ssl_mode,
        }
        defaults = {"PGCONNECT_TIMEOUT": _CONNECT_SECONDS}
        if database.ssl_mode == "verify-full":  # the driver trusts the system's roots unasked, and libpq does not
            defaults["PGSSLROOTCERT"] = "system"
        variables = {each["name"]: each for each in (*_env(defaults), *given, *_env(ours))}
        paths = [str(each.get("value")) for each in given]
        container["env"] += variables.values()
        container["volumeMounts"] += [
            mount
            for mount in main["volumeMounts"]
            if mount["mountPath"] != DATA_FOLDER
            and any(Path(each).is_relative_to(mount["mountPath"]) for each in paths)
        ]
        return container

    def _cron_job(self, server: Object, selector: Object, claim: str) -> Object:
        assert self.settings.every is not None
        arguments = {names.POSTGRES_CONTAINER: ["dump"], names.CONTAINER: ["scheduled", str(self.settings.keep)]}
        spec = pods.beside(server, arguments, claim)
        *first, last = spec["containers"]
        # A ReadWriteOnce claim admits the pods of one node.
        near = {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}
        spec |= {
            **({"initContainers": first} if first else {}),
            "containers": [last],
            "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near]}},
        }
        job = {
            "backoffLimit": 1,
            "activeDeadlineSeconds": int(schedule.DEADLINE.total_seconds()),
            "template": {"metadata": {"labels": self._metadata["labels"]}, "spec": spec},
        }
        return {
            "apiVersion": "batch/v1",
            "kind": "CronJob",
            "metadata": self._metadata,
            "spec": {
                "schedule": schedule.SCHEDULES[self.settings.every],
                "timeZone": schedule.TIME_ZONE,
                "concurrencyPolicy": "Forbid",
                "successfulJobsHistoryLimit": 0,  # even a finished pod keeps its claims from being deleted
                "failedJobsHistoryLimit": 1,
                "jobTemplate": {"metadata": {"labels": self._metadata["labels"]}, "spec": job},
            },
        }


def _env(variables: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "value": value} for name, value in variables.items()]
