"""Every public argument is documented with its default, and the reference page says what the docstrings say."""

import json

import pytest

from tests.support import reference
from tests.support.reference import Docstring

CALLS = dict(reference.public_callables())


@pytest.mark.parametrize("name", CALLS)
def test_every_argument_is_documented_with_its_default(name):
    documented, parameters = Docstring.of(CALLS[name]), reference.parameters(CALLS[name])
    assert documented.text.endswith(".")
    assert documented.arguments.keys() == {each.name for each in parameters}
    for each in parameters:
        _, has_default, default = documented.arguments[each.name].partition(" Default: ")
        assert bool(has_default) == (each.default is not each.empty), each.name
        if isinstance(each.default, int | str):
            written = json.dumps(each.default) if isinstance(each.default, str) else str(each.default)
            assert default.startswith((f"{written}.", f"{written},")), each.name


def test_the_reference_page_is_up_to_date():
    assert reference.PAGE.read_text() == reference.render(), "run `python -m tests.support.reference`"
