"""Collects the statements of several RDF files into one graph, keyed by the vocabulary in `terms`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import date, datetime
from functools import cache
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

from pyoxigraph import BlankNode, Literal, NamedNode

from ebbtide.adapters.sources.rdf.parser import parse_quads
from ebbtide.adapters.sources.rdf.terms import (
    INVERSE_LINK_PREDICATES,
    LINK_PREDICATES,
    NUMBER_PREDICATES,
    TEXT_PREDICATES,
    TIME_PREDICATES,
    TRACKER_NAMESPACES,
    abbreviate_iri,
)
from ebbtide.adapters.sources.report import Report, to_timestamp
from ebbtide.adapters.sources.units import Unit

type Properties = dict[str, list[Any]]  # the values of one resource, by the keys of the tables in `terms`

BLANK_NODE_PREFIX = "_:"
_ISO_DATE_LENGTH = len("2000-01-01")


class _PredicateInfo(NamedTuple):
    term: str
    # These two are set only for a known predicate whose objects are literals.
    property_key: str = ""
    parse_literal: Callable[[str], str | float] | None = None


class Graph:
    """The union of all files and named graphs. A resource is an IRI, or starts with `BLANK_NODE_PREFIX`."""

    def __init__(self) -> None:
        self.properties_by_resource: defaultdict[str, Properties] = defaultdict(dict)
        self.loaded_file_iris: set[str] = set()
        # The values are (subject, object) pairs.
        self._unknown_links_by_term: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)

    def load_file(self, unit: Unit, report: Report) -> None:
        """Add the statements of `unit`, and record the invalid ones in `report` as skipped.

        Raises:
            ValueError: The file has syntax errors and no valid statement.
        """
        file_iri = Path(unit.path).as_uri()
        quads = parse_quads(unit.read(), file_iri, report.skip)
        if report.skipped_record_count and not quads:
            raise ValueError(report.first_skip_reason)
        self.loaded_file_iris.add(file_iri)

        blank_node_scope = f"{BLANK_NODE_PREFIX}{len(self.loaded_file_iris)}:"  # labels are unique only within a file
        classify_predicate = cache(_classify_predicate)
        for quad in quads:
            subject_node = quad.subject
            object_node = quad.object
            # Statements about statements (RDF-star) are ignored.
            if not isinstance(subject_node, NamedNode | BlankNode):
                continue
            if not isinstance(object_node, NamedNode | BlankNode | Literal):
                continue
            subject = (
                subject_node.value if isinstance(subject_node, NamedNode) else blank_node_scope + subject_node.value
            )
            term, property_key, parse_literal = classify_predicate(quad.predicate.value)
            if parse_literal:
                try:
                    value = parse_literal(object_node.value)
                except ValueError, OverflowError:
                    report.skip(subject, f"invalid value {object_node.value[:40]!r} for {term}")
                else:
                    self.properties_by_resource[subject].setdefault(property_key, []).append(value)
            elif isinstance(object_node, BlankNode):
                self._add_link(subject, term, blank_node_scope + object_node.value)
            elif isinstance(object_node, NamedNode) or term == "nie:url":  # Tracker writes URLs as literals
                self._add_link(subject, term, object_node.value)

    def resolve_subproperties(self) -> None:
        """Add the links with user-defined predicates, treating each as its nearest known super-property."""
        iris_by_term = {
            abbreviate_iri(iri): iri
            for iri, properties in self.properties_by_resource.items()
            if "supertype" in properties
        }
        link_terms = LINK_PREDICATES | INVERSE_LINK_PREDICATES
        for term in self._unknown_links_by_term.keys() & iris_by_term:
            if inherited_term := next(self.find_nearest_terms(iris_by_term[term], link_terms), None):
                for subject, target in self._unknown_links_by_term[term]:
                    self._add_link(subject, inherited_term, target)

    def find_nearest_terms(self, iri: str, accepted_terms: Collection[str]) -> Iterator[str]:
        """Yield the `accepted_terms` that the class or property `iri` equals or derives from, breadth first."""
        queue = [iri]
        visited_iris = {iri}
        for current_iri in queue:
            term = abbreviate_iri(current_iri)
            if term in accepted_terms:
                yield term
                continue
            supertypes = self.get_values(current_iri, "supertype")
            queue += [supertype for supertype in supertypes if supertype not in visited_iris]
            visited_iris.update(supertypes)

    def get_values(self, resource: str, property_key: str) -> list[Any]:
        if resource not in self.properties_by_resource:  # indexing would insert it
            return []
        return self.properties_by_resource[resource].get(property_key, [])

    def _add_link(self, subject: str, term: str, target: str) -> None:
        if term in LINK_PREDICATES:
            self.properties_by_resource[subject].setdefault(LINK_PREDICATES[term], []).append(target)
        elif term in INVERSE_LINK_PREDICATES:
            self.properties_by_resource[target].setdefault(INVERSE_LINK_PREDICATES[term], []).append(subject)
        else:
            self._unknown_links_by_term[term].append((subject, target))


def _classify_predicate(iri: str) -> _PredicateInfo:
    term = abbreviate_iri(iri)
    if term in TEXT_PREDICATES:
        return _PredicateInfo(term, TEXT_PREDICATES[term], str.strip)
    if term in TIME_PREDICATES:
        return _PredicateInfo(term, TIME_PREDICATES[term], _parse_timestamp)
    if term in NUMBER_PREDICATES:
        # NAO's ratings go up to 10, but Tracker copies XMP's five stars.
        is_ten_point_rating = NUMBER_PREDICATES[term] == "rating" and not iri.startswith(TRACKER_NAMESPACES)
        parse_number = _parse_ten_point_rating if is_ten_point_rating else _parse_finite_number
        return _PredicateInfo(term, NUMBER_PREDICATES[term], parse_number)
    return _PredicateInfo(term)


def _parse_finite_number(text: str) -> float:
    number = float(text)
    if not isfinite(number):
        raise ValueError(f"not a finite number: {text!r}")
    return number


def _parse_ten_point_rating(text: str) -> float:
    """Return the rating as a number of stars out of five."""
    return _parse_finite_number(text) / 2


def _parse_timestamp(text: str) -> float:
    """Parse an xsd:dateTime, or an xsd:date whose time zone is ignored."""
    text = text.strip()
    if text.startswith(("T", " "), _ISO_DATE_LENGTH):
        return to_timestamp(datetime.fromisoformat(text))
    return to_timestamp(date.fromisoformat(text[:_ISO_DATE_LENGTH]))
