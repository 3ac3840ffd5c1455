"""Serialises the scores and decisions for a space's documents as RDF."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from math import isnan
from typing import BinaryIO
from urllib.parse import quote

import numpy as np
from pyoxigraph import DefaultGraph, Literal, NamedNode, Quad, RdfFormat, serialize

from ebbtide.adapters.sources.rdf.terms import EBBTIDE_NAMESPACE
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.schema import SCORE_FIELDS, SLOT_DEFAULTS

type _Triple = tuple[NamedNode, NamedNode, NamedNode | Literal]

# In every format, these strings appear near the start of an export. They identify a file that may be overwritten.
EXPORT_SIGNATURES = (EBBTIDE_NAMESPACE.encode(), b"lastModified", b"subPropertyOf", b"preservationValue")

_FORMATS_BY_NAME = {
    "turtle": RdfFormat.TURTLE,
    "trig": RdfFormat.TRIG,
    "xml": RdfFormat.RDF_XML,
    "ntriples": RdfFormat.N_TRIPLES,
}
_NAMESPACES_BY_PREFIX = {
    "ebbtide": EBBTIDE_NAMESPACE,
    "nao": "http://www.semanticdesktop.org/ontologies/2007/08/15/nao#",
    "nie": "http://www.semanticdesktop.org/ontologies/2007/01/19/nie#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}
# XML either cannot represent these characters or normalises them.
_XML_UNSAFE_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_ROWS_PER_CHUNK = 10_000


def write_assessment(assessment: Assessment, space_name: str, format_name: str, output: BinaryIO) -> None:
    """Write `assessment` to `output`. `format_name` is "turtle", "trig", "xml" or "ntriples"."""
    space_node = NamedNode(f"{EBBTIDE_NAMESPACE}space:{_percent_encode(space_name)}")
    graph = space_node if format_name == "trig" else DefaultGraph()
    quads = (Quad(*triple, graph) for triple in _generate_triples(assessment, space_node))
    serialize(quads, output, _FORMATS_BY_NAME[format_name], prefixes=_NAMESPACES_BY_PREFIX)


def _generate_triples(assessment: Assessment, space_node: NamedNode) -> Iterator[_Triple]:
    assessed_at = datetime.fromtimestamp(assessment.facts.now, UTC).isoformat(timespec="seconds")
    yield space_node, _expand_term("nao:lastModified"), Literal(assessed_at, datatype=_expand_term("xsd:dateTime"))
    # NAO's scores are computed values. A rating would be read back as the user's own judgement.
    for field in SCORE_FIELDS:
        yield _build_field_predicate(field), _expand_term("rdfs:subPropertyOf"), _expand_term("nao:score")
    rows = np.flatnonzero(assessment.facts.present_document_mask)
    for start in range(0, len(rows), _ROWS_PER_CHUNK):
        yield from _generate_document_triples(assessment, rows[start : start + _ROWS_PER_CHUNK])


def _generate_document_triples(assessment: Assessment, rows: RowIndices) -> Iterator[_Triple]:
    facts = assessment.facts
    decimal_type = _expand_term("xsd:decimal")
    # Values repeat often, so equal literals are built only once per chunk.
    to_literal = cache(lambda value: None if value is None else Literal(value))
    to_decimal_literal = cache(lambda text: None if text == "nan" else Literal(text, datatype=decimal_type))

    names = facts.get_text_column("name").decode(rows)
    sizes = facts.get_numeric_column("size")[rows].tolist()
    kinds = facts.get_text_column("kind").decode(rows)
    objects_by_predicate: dict[NamedNode, list[NamedNode | Literal | None]] = {
        _expand_term("rdf:type"): [_expand_term("nie:InformationElement")] * len(rows),
        _expand_term("nao:prefLabel"): [Literal(_XML_UNSAFE_CHARACTER.sub("\ufffd", name)) for name in names],
        _expand_term("nie:contentSize"): [None if isnan(size) else Literal(int(size)) for size in sizes],
        _build_field_predicate("kind"): list(map(to_literal, kinds)),
    }
    for field in SCORE_FIELDS:
        scores = facts.get_numeric_column(field)[rows].tolist()
        objects_by_predicate[_build_field_predicate(field)] = [to_decimal_literal(f"{score:.4f}") for score in scores]
    for slot in SLOT_DEFAULTS:
        slot_values = assessment.decisions.decode_slot_values(slot, rows)
        objects_by_predicate[_build_field_predicate(slot)] = list(map(to_literal, slot_values))

    for thing_id, *objects in zip(facts.space.ids.decode(rows), *objects_by_predicate.values(), strict=True):
        subject = _build_subject(thing_id)
        for predicate, object_node in zip(objects_by_predicate, objects, strict=True):
            if object_node is not None:
                yield subject, predicate, object_node


def _build_subject(thing_id: str) -> NamedNode:
    """Return a file IRI for a path, `thing_id` itself if it is a valid IRI, and otherwise an Ebbtide URN."""
    if thing_id.startswith("/"):
        return NamedNode(f"file://{_percent_encode(thing_id)}")
    with suppress(ValueError):
        return NamedNode(thing_id)
    return NamedNode(f"{EBBTIDE_NAMESPACE}id:{_percent_encode(thing_id)}")


def _percent_encode(text: str) -> str:
    return quote(text, errors="surrogateescape")


def _expand_term(term: str) -> NamedNode:
    prefix, local_name = term.split(":")
    return NamedNode(_NAMESPACES_BY_PREFIX[prefix] + local_name)


def _build_field_predicate(field: str) -> NamedNode:
    camel_case_name = re.sub("_(.)", lambda match: match[1].upper(), field)
    return NamedNode(EBBTIDE_NAMESPACE + camel_case_name)
