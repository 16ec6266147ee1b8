"""What a pod needs to run one of the programs in `programs/`."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object

_PACKAGE = "programs"
_MODULES = {"start": ("api", "start"), "wait": ("api", "pending", "wait")}


@cache
def source(program: str) -> list[Lines]:
    files = (Path(__file__).with_name(_PACKAGE) / f"{name}.py" for name in _MODULES[program])
    return [Lines(file.name, tuple(file.read_text(encoding="ascii").splitlines())) for file in files]


def running(
    program: str, name: str, labels: Mapping[str, str], image: Image, arguments: Sequence[str]
) -> tuple[Object, Object, Object]:
    """Returns the container, its volume, and the ConfigMap `name` with the source."""
    config_map, volume = deployment.mounted_files(name, labels, source(program))
    container = {
        **deployment.container(program, image, Resources(cpu="10m", memory="32Mi"), readOnlyRootFilesystem=True),
        "workingDir": "/app",
        "command": ["python3", "-B", "-m", f"{_PACKAGE}.{program}"],
        "args": list(arguments),
        "volumeMounts": [{"name": "program", "mountPath": f"/app/{_PACKAGE}"}],
    }
    return container, {**volume, "name": "program"}, config_map
