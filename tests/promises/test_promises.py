"""What was released keeps working. The files beside this one only grow: never remove or change a line of them."""

import shutil
from pathlib import Path

from constructs_lib import IngressController, PortAllocator, ServiceRef
from stacks.edge import EdgeStack
from stacks.environments import environment_named
from tests.promises import surface
from tests.support.project import addresses

HERE = Path(__file__).parent


def test_every_released_name_argument_default_and_flag_is_still_there():
    now, before = surface.facts(), surface.recorded()
    assert not before - now
    assert not surface.newly_required(now, before)
    assert not now - before, "record these with `python -m tests.promises.surface`"


def test_the_reference_environment_keeps_its_addresses_and_the_names_that_force_a_replacement(project):
    stack = project.synth(lambda app: EdgeStack(app, "edge", environment_named("production")))["edge"]
    found = set()
    for address in addresses(stack):
        kind, name = address.split(".")
        body = stack["resource"][kind][name]
        names = body.get("metadata", body)
        found.add(f"{address} {names.get('namespace', '-')} {names.get('name') or names.get('generate_name', '-')}")
    assert found == set((HERE / "addresses.txt").read_text().splitlines())


def test_a_stored_lock_file_gives_its_ports_and_is_not_rewritten(project):
    def build(stack):
        public = IngressController(stack, "public", namespace="ingress", port_allocator=PortAllocator(frozen=False))
        return [
            public.expose(service) for service in (ServiceRef("ssh", "git", [22]), ServiceRef("server", "vpn", [1194]))
        ]

    shutil.copy(HERE / "ports.lock", project.folder)
    project.synth_stack(build)
    assert [each.port for each in project.built] == [31022, 31194]
    assert (project.folder / "ports.lock").read_bytes() == (HERE / "ports.lock").read_bytes()
