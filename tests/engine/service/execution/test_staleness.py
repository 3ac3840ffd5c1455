"""`SpaceBaseline` detects which things have changed."""

import numpy as np

from ebbtide.engine.service.execution.staleness import SpaceBaseline
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.space import Space


def test_baseline_may_have_more_rows_than_the_space():
    space = Space()
    rows = space.get_or_create_rows(["unchanged", "changed"])
    space.set_field(internal_fields.CTIME, rows, np.array([1.0, 5.0]))
    baseline = SpaceBaseline(change_times=np.array([1.0, 2.0, 3.0]), event_count=0)

    assert baseline.mask_changed(space).tolist() == [False, True]
