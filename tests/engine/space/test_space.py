"""Tests snapshots of a space and the check for undeclared internal fields."""

import numpy as np
import pytest

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.internal_fields import UndeclaredFieldError
from ebbtide.engine.space.space import Space

FIRST_ROW = np.array([0])


@pytest.fixture
def space():
    space = Space()
    rows = space.get_or_create_rows(["a"])
    space.set_field(internal_fields.SOURCE_KIND, rows, "import")
    space.set_field("status", rows, "open")
    space.plugin_state["example"] = {"cursor": 1}
    return space


@pytest.mark.parametrize(
    "access_field",
    [
        pytest.param(Space.get_numeric_column, id="numeric"),
        pytest.param(Space.get_text_column, id="text"),
        pytest.param(Space.get_or_create_dictionary, id="dictionary"),
        pytest.param(lambda space, field: space.set_field(field, FIRST_ROW, "x"), id="write"),
        pytest.param(lambda space, field: Facts(space, now=0).get_column(field), id="facts"),
    ],
)
def test_undeclared_internal_field_raises(space, access_field):
    with pytest.raises(UndeclaredFieldError, match="'_digets'; did you mean '_digest'"):
        access_field(space, "_digets")
    assert "_digets" not in space.fields


@pytest.mark.parametrize("field", [internal_fields.DIGEST, "custom_field"])
def test_absent_field_reads_as_unset(space, field):
    assert space.get_text_column(field).decode() == [""]


def test_stored_undeclared_field_can_be_purged(space):
    space.fields["_obsolete"] = np.array([1.0])
    space.purge_rows(FIRST_ROW)
    assert np.isnan(space.fields["_obsolete"]).all()


def test_snapshot_can_be_restored_repeatedly(space):
    snapshot = space.create_snapshot()
    for _ in range(2):
        new_rows = space.get_or_create_rows(["b"])
        space.set_field("status", FIRST_ROW, "closed", changed_at=1.0)
        space.add_events(Events.from_columns(new_rows, 1.0, space.actions.get_or_create_code("view")))
        space.add_relations("links_to", "link", FIRST_ROW, new_rows)
        space.plugin_state["example"]["cursor"] = 2

        space.restore_snapshot(snapshot)

        assert space.ids.values == ["a"]
        assert space.get_text_column("status").decode() == ["open"]
        assert space.history == []
        assert len(space.events.time) == 0
        assert len(space.relations.source) == 0
        assert space.plugin_state == {"example": {"cursor": 1}}
