"""Formats notices about other documents that once had a path that the user has named."""

from collections.abc import Iterable

from ebbtide.engine.actions.steps import Step
from ebbtide.engine.service.runtime.session import Session


def format_same_path_notices(session: Session, steps: Iterable[Step]) -> list[str]:
    """Return a notice for each document of `steps`, with the id by which it can be restored or purged."""
    ids = session.space.ids.values
    destinations_by_id = {ids[step.thing]: step.destination for step in steps}
    return [
        f"Another document that once had this path is in {destination}; its id is {thing_id}"
        for thing_id, destination in destinations_by_id.items()
    ]
