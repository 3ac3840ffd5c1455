"""Provides the `rdf` source, which reads semantic desktop graphs, and the RDF export of assessments."""

from importlib.util import find_spec

from ebbtide.engine.errors import OperationRejectedError, format_missing_extra


def require_pyoxigraph() -> None:
    """Raise `OperationRejectedError` if the optional dependency pyoxigraph is not installed."""
    if not find_spec("pyoxigraph"):
        raise OperationRejectedError(f"RDF {format_missing_extra('rdf')}")
