"""Provides the `read_sources` fixture, with which the tests of sources inspect a space after a scan."""

import math
import os
import time
from collections import Counter

import pytest

from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space.columns import DictionaryColumn
from ebbtide.engine.space.facts import Facts


class SpaceInspector:
    """The default space after `plan --json`. Every `id_` parameter accepts a string or a path.

    Attributes:
        result: The result of the command.
        notices: Its standard error output.
        plan: Its decision records, by document id.
    """

    def __init__(self, result):
        self.result = result
        self.notices = result.stderr
        self.decisions_by_id = {record["id"]: record for record in result.records}
        self.space = executor.open_read_session(AppContext(), "default").space
        self.facts = Facts(self.space, time.time())

    def get_row(self, id_):
        return self.space.ids.codes_by_value[os.fspath(id_)]

    def _find_existing_rows(self, field_name, value):
        """Return the rows that are not deleted and have `value` in the text field `field_name`."""
        is_match = self.facts.get_text_column(field_name).isin(value)
        return (is_match & ~self.facts.deleted_mask).nonzero()[0]

    def get_field(self, id_, name):
        """Return the value of the field `name`, or None if it is unset."""
        column = self.facts.get_column(name)
        value = column[self.get_row(id_)]
        if isinstance(column, DictionaryColumn):
            return value or None
        return None if math.isnan(value) else float(value)

    def get_related_ids(self, id_, relation):
        """Return the sorted ids of the targets of `relation`."""
        target_rows = self.facts.get_edges(relation).get_targets(self.get_row(id_))
        return sorted(self.facts.ids[row] for row in target_rows)

    def get_event_times(self, id_, action):
        """Return the sorted timestamps of the thing's `action` events."""
        events = self.facts.select_events(action)
        return sorted(events.time[events.thing == self.get_row(id_)].tolist())

    def list_ids_by_kind(self, kind):
        """Return the sorted ids of the things of `kind` that are not deleted."""
        return sorted(self.space.ids.decode(self._find_existing_rows("kind", kind)))

    def get_id_by_name(self, name):
        """Return the id of the thing called `name`, asserting that there is exactly one."""
        rows = self._find_existing_rows("name", name)
        assert len(rows) == 1, Counter(self.facts.get_text_column("name").decode())
        return self.facts.ids[rows[0]]


@pytest.fixture
def read_sources(cli):
    """A function that adds sources, runs `plan` and returns a `SpaceInspector`.

    Its arguments alternate between a source kind and a path. `expect` is the expected exit status of `plan`.
    """

    def add_sources_and_plan(*kinds_and_paths, expect=0):
        for kind, path in zip(kinds_and_paths[::2], kinds_and_paths[1::2], strict=True):
            cli("sources", "add", kind, path)
        return SpaceInspector(cli("plan", "--json", expect=expect))

    return add_sources_and_plan
