"""The rules by which a manifest is compared with what the cluster has."""

import pytest

from gatehouse.verify.projection import comparable, projected
from gatehouse.verify.wildcards import filled

LATE = "(known at apply from var.x)"


@pytest.mark.parametrize(
    ("declared", "found"),
    [
        ({"replicas": LATE}, {"replicas": 3}),
        ({"a": LATE}, {}),
        ({"a": f"x {LATE} y {LATE}"}, {"a": "x 1\n2 y (3)"}),
        ({f"key-{LATE}": 1, "key-b": 2}, {"key-a": 1, "key-b": 2}),
        ([{"name": "a", "value": LATE}, LATE], [{"name": "a", "value": "1"}, {"b": 2}]),
    ],
)
def test_a_value_that_only_terraform_knows_matches_anything(declared, found):
    assert filled(declared, found) == found


@pytest.mark.parametrize(
    ("declared", "found"),
    [(f"a{LATE}a", "a"), (f"x {LATE} y", "x 1 z"), ([LATE], [1, 2]), ({"a": LATE, "b": 1}, {"a": 5, "b": 2})],
)
def test_the_text_around_such_a_value_must_still_match(declared, found):
    assert filled(declared, found) != found


def test_only_the_changed_line_of_a_zone_with_a_late_serial_differs():
    assert filled(f"SOA {LATE} 1\nwww 2\n", "SOA 77 1\nwww 1\n") == "SOA 77 1\nwww 2\n"


@pytest.mark.parametrize(
    ("released", "found", "same"),
    [
        ({"terminationGracePeriodSeconds": None}, {"terminationGracePeriodSeconds": 30}, True),
        (
            {"ports": [{"port": 80, "nodePort": 0, "protocol": ""}]},
            {"ports": [{"port": 80, "nodePort": 9, "protocol": "TCP"}]},
            True,
        ),
        ({"args": ["a", None]}, {"args": ["a", ""]}, True),
        ({"caBundle": ""}, {"caBundle": "injected"}, True),
        ({"maximum": 9.223372036854776e18}, {"maximum": 9223372036854776000}, True),
        ({"replicas": 0}, {"replicas": 1}, False),
        ({"hostNetwork": False}, {"hostNetwork": True}, False),
        ({"env": [{"name": "A", "value": ""}]}, {"env": [{"name": "A", "value": "b"}]}, False),
    ],
)
def test_a_default_in_place_of_an_empty_field_is_no_drift(released, found, same):
    wanted = comparable({"kind": "Any", "spec": released, "status": {"replicas": 0}})
    assert (projected({"kind": "Any", "spec": found}, wanted, []) == wanted) is same
