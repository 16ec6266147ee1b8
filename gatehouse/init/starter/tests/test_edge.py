import pytest
from cdktf import App

from constructs_lib import synthesize
from stacks.edge import EdgeStack
from stacks.environments import ENVIRONMENTS


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_each_environment_synthesizes_and_has_an_address_for_www(name, tmp_path):
    stack = EdgeStack(App(outdir=str(tmp_path)), "edge", ENVIRONMENTS[name])
    synthesize(stack)  # raises a ConfigError that lists every mistake
    assert any(record.name.startswith("www.") for zone in stack.dns.zones for record in zone.records)
