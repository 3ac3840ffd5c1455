"""Tests the `rdf` source and the RDF export."""

import os
import sys
from collections import defaultdict
from datetime import UTC, datetime

import pytest

pyoxigraph = pytest.importorskip("pyoxigraph")

NEPOMUK_BASE_IRI = "http://www.semanticdesktop.org/ontologies/"
NEPOMUK_ONTOLOGY_DATES = {
    "nao": "2007/08/15",
    "nie": "2007/01/19",
    "nfo": "2007/03/22",
    "nco": "2007/03/22",
    "nmo": "2007/03/22",
    "pimo": "2007/11/01",
    "nuao": "2010/01/25",
}
PIMO_PREFIXES = "".join(
    f"@prefix {name}: <{NEPOMUK_BASE_IRI}{date}/{name}#> .\n" for name, date in NEPOMUK_ONTOLOGY_DATES.items()
)
PIMO_PREFIXES += "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n@prefix : <urn:x:> .\n"
TRACKER_PREFIXES = "".join(
    f"@prefix {name}: <http://tracker.api.gnome.org/ontology/v3/{name}#> .\n"
    for name in ("nao", "nie", "nfo", "nco", "nmm", "tracker")
)


def build_rdf_xml(encoding="UTF-8", doctype=""):
    return f"""<?xml version="1.0" encoding="{encoding}"?>{doctype}
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:pimo="{NEPOMUK_BASE_IRI}2007/11/01/pimo#"
  xmlns:nao="{NEPOMUK_BASE_IRI}2007/08/15/nao#">
  <pimo:Note rdf:about="urn:x:a"><nao:prefLabel>Grüße &amp; mehr</nao:prefLabel></pimo:Note>
  <pimo:Note rdf:about="urn:x:b"/>
</rdf:RDF>"""


def to_utc_timestamp(year, month, day, hour=0):
    return datetime(year, month, day, hour, tzinfo=UTC).timestamp()


def test_pimo_graph_annotates_scanned_files(document_tree, read_sources, write_file):
    lease = document_tree.create_file("Miet vertrag ü.pdf", age_days=400)
    notes = document_tree.create_file("atlas/notes.txt", age_days=400)
    graph = f"""{PIMO_PREFIXES}
        :Lease rdfs:subClassOf pimo:Contract . :cites rdfs:subPropertyOf pimo:isRelated .
        :lease a :Lease ; nao:prefLabel "The lease" ; pimo:groundingOccurrence :element ; pimo:partOf :atlas ;
            nao:creator :ann ; nao:numericRating 8 ; nao:hasTag [ a nao:Tag ; nao:prefLabel "home" ] ;
            pimo:hasTag :law ; :cites :memo .
        :element nie:isStoredAs :object . :object nie:url <{lease.as_uri()}> ; nfo:fileSize 5 .
        :atlas a pimo:Project ; nao:prefLabel "Atlas" ; pimo:hasPart :sign ; pimo:hasFolder <{notes.parent.as_uri()}/> .
        :sign a pimo:Task ; pimo:isRelated :lease . :law a pimo:Topic . :memo a pimo:Note ; nao:prefLabel "Memo" .
        :ann a pimo:Person ; nao:prefLabel "Ann Lee" ; pimo:groundingOccurrence :card ; pimo:attends :talk .
        :card a nco:PersonContact ; nco:hasEmailAddress [ nco:emailAddress "Ann@X.org" ], <mailto:lee@y.org> .
        :talk a pimo:Meeting .
        [] a nuao:UsageEvent ; nuao:involves :lease ; nuao:start "2024-03-01T12:00:00+02:00" .
        [] a nuao:ModificationEvent ; nuao:involves :memo ; nuao:start "2024-03-02T10:00:00Z" .
        :memo nuao:lastEvent "2024-03-02T10:00:00Z" ; nuao:firstUsage "2024-01-01" .
        <{(document_tree / "deleted.txt").as_uri()}> a nfo:FileDataObject ; pimo:partOf :atlas .
        <file:///elsewhere/caf%E9.txt> nfo:fileSize 7 ; nfo:fileLastModified "2020-01-01T00:00:00Z" ."""
    inspector = read_sources("folder", document_tree.root, "rdf", write_file("pimo.ttl", graph))
    assert set(inspector.decisions_by_id) == {
        str(lease),
        str(notes),
        "urn:x:memo",
        os.fsdecode(b"/elsewhere/caf\xe9.txt"),
    }

    assert inspector.get_field(lease, "name") == lease.name
    assert inspector.get_field(lease, "size") == lease.stat().st_size
    assert inspector.get_field(lease, "type") == "contract"
    assert inspector.get_field(lease, "rating") == "4"
    assert inspector.get_field(lease, "tags") == ("home",)

    assert inspector.get_related_ids(lease, "project") == ["atlas"]
    assert inspector.get_related_ids(lease, "task") == ["urn:x:sign"]
    assert inspector.get_related_ids(lease, "topic") == ["urn:x:law"]
    assert inspector.get_related_ids(lease, "author") == ["ann@x.org"]
    assert inspector.get_related_ids(lease, "links_to") == ["urn:x:memo"]
    assert inspector.get_related_ids(notes, "project") == ["atlas"]
    assert inspector.get_related_ids("urn:x:sign", "project") == ["atlas"]
    assert inspector.get_related_ids("lee@y.org", "same_as") == ["ann@x.org"]
    assert inspector.get_related_ids("urn:x:talk", "shared_with") == ["ann@x.org"]

    assert to_utc_timestamp(2024, 3, 1, hour=10) in inspector.get_event_times(lease, "view")
    assert inspector.get_event_times("urn:x:memo", "edit") == [to_utc_timestamp(2024, 3, 2, hour=10)]
    assert inspector.get_event_times("urn:x:memo", "view") == [to_utc_timestamp(2024, 1, 1)]


def test_tracker_export(read_sources, write_file):
    graph = f"""{TRACKER_PREFIXES}
        GRAPH tracker:FileSystem {{
          <file:///p/Gr%C3%BC%C3%9Fe%20%231.jpg> a nfo:FileDataObject ; nfo:fileSize 900 ;
            nie:url "file:///p/Gr%C3%BC%C3%9Fe%20%231.jpg" ; nie:interpretedAs <urn:fileid:1> ;
            nfo:belongsToContainer <urn:fileid:2> .
          <urn:fileid:2> a nfo:Folder ; nie:isStoredAs <file:///p> .
        }}
        GRAPH tracker:Pictures {{
          <urn:fileid:1> a nfo:Image, nmm:Photo ; nao:numericRating "4" ; nco:contributor <urn:contact:Ann%20Lee> ;
            nie:contentCreated "2020-05-01T10:00:00+0100" ; nao:hasTag <urn:tag:sea>, nao:predefined-tag-favorite .
          <urn:tag:sea> a nao:Tag ; nao:prefLabel "sea" .
          <urn:contact:Ann%20Lee> a nco:Contact ; nco:fullname "Ann Lee" .
        }}"""
    inspector = read_sources("rdf", write_file("export", graph))
    photo_id = "/p/Grüße #1.jpg"
    assert list(inspector.decisions_by_id) == [photo_id]
    assert inspector.list_ids_by_kind("image") == [photo_id]
    assert inspector.get_field(photo_id, "size") == 900
    assert inspector.get_field(photo_id, "rating") == "4"
    assert inspector.get_field(photo_id, "favourite") == "true"
    assert inspector.get_field(photo_id, "tags") == ("sea",)
    assert inspector.get_field(photo_id, "created") == to_utc_timestamp(2020, 5, 1, hour=9)
    assert inspector.get_related_ids(photo_id, "part_of") == ["/p"]
    assert inspector.get_related_ids(photo_id, "author") == [inspector.get_id_by_name("Ann Lee")]


def test_sample_ontologies_and_tracker_data(read_sources, shared_directory):
    assert not read_sources("rdf", shared_directory / "data/formats/rdf/ontologies").decisions_by_id
    inspector = read_sources("rdf", shared_directory / "data/formats/rdf/tracker")
    assert list(inspector.decisions_by_id) == ["/home/sam/Videos/My Movie.avi"]
    assert inspector.list_ids_by_kind("collection") == ["/home/carlos"]
    assert "damaged" not in inspector.notices


def test_file_keeps_fields_when_its_directory_is_added(document_tree, read_sources, write_file):
    path = document_tree.create_file("a.txt", age_days=10, content=b"12345")
    read_sources("rdf", write_file("g.ttl", f"{PIMO_PREFIXES}<{path.as_uri()}> nfo:fileSize 5 ; nie:keyword 'x' ."))
    inspector = read_sources("folder", document_tree.root)
    assert inspector.get_field(path, "size") == 5
    assert inspector.get_field(path, "tags") == ("x",)


def test_removed_statements_are_retracted(read_sources, write_file):
    usage_event = "[] nuao:involves :a ; nuao:start '2024-01-01T00:00:00Z' ."
    original_graph = f"{PIMO_PREFIXES}:a a pimo:Note ; nie:keyword 'x' . :b a pimo:Note . {usage_event}"
    read_sources("rdf", write_file("g.ttl", original_graph))
    write_file("g.ttl", f"{PIMO_PREFIXES}:a a pimo:Note . {usage_event}")
    inspector = read_sources()
    assert list(inspector.decisions_by_id) == ["urn:x:a"]
    assert inspector.get_field("urn:x:a", "tags") is None
    assert inspector.get_event_times("urn:x:a", "view") == [to_utc_timestamp(2024, 1, 1)]


@pytest.mark.parametrize(
    "malformed_statement",
    [':x nie:title "open .', ":x what:ever 1 .", ":x :y <open .", ":x nao:created 'soon' .", "\0\1 ) ."],
)
@pytest.mark.parametrize("template", ["{}", ":graph {{\n{}}}\n"], ids=["default-graph", "named-graph"])
def test_malformed_statement_is_skipped(read_sources, write_file, malformed_statement, template):
    statements = (
        f':a a pimo:Note .\n{malformed_statement}\n:b a pimo:Note ;\n nie:title """B.\nb""" .\n:c a pimo:Note .\n'
    )
    inspector = read_sources("rdf", write_file("g.trig", PIMO_PREFIXES + template.format(statements)))
    assert set(inspector.decisions_by_id) == {"urn:x:a", "urn:x:b", "urn:x:c"}
    assert inspector.get_field("urn:x:b", "name") == "B.\nb"
    assert "skipped 1 damaged record" in inspector.notices


def test_subclass_and_grounding_cycles_terminate(read_sources, write_file):
    subclass_cycle = ":A rdfs:subClassOf :B . :B rdfs:subClassOf :A, pimo:Note . :a a :A . <#b> a :B ."
    grounding_cycle = ":c a :A ; pimo:groundingOccurrence :d . :d a :A ; pimo:groundingOccurrence :c ."
    path = write_file("g.ttl", PIMO_PREFIXES + subclass_cycle + grounding_cycle)
    assert set(read_sources("rdf", path).decisions_by_id) == {"urn:x:a", f"{path.as_uri()}#b", "urn:x:c", "urn:x:d"}


@pytest.mark.parametrize("encoding", ["UTF-8", "ISO-8859-1", "UTF-16", "UTF-16BE"])
class TestRdfXmlEncodings:
    def test_document_is_decoded(self, read_sources, tmp_path, encoding):
        path = tmp_path / "g.rdf"
        path.write_bytes(build_rdf_xml(encoding).encode(encoding))
        assert read_sources("rdf", path).get_field("urn:x:a", "name") == "Grüße & mehr"

    def test_entity_declaration_is_rejected(self, cli, tmp_path, encoding):
        path = tmp_path / "g.rdf"
        path.write_bytes(build_rdf_xml(encoding, doctype='<!DOCTYPE rdf:RDF [<!ENTITY x "urn:x:">]>').encode(encoding))
        assert "xmllint --noent" in cli("sources", "add", "rdf", path, expect=2).stderr


def test_truncated_rdf_xml_is_read_up_to_the_truncation(read_sources, write_file):
    truncated_xml = build_rdf_xml().partition('<pimo:Note rdf:about="urn:x:b')[0]
    inspector = read_sources("rdf", write_file("g.rdf", truncated_xml))
    assert list(inspector.decisions_by_id) == ["urn:x:a"]
    assert "the file is truncated" in inspector.notices


def test_turtle_in_windows_1252(read_sources, tmp_path):
    (tmp_path / "g.ttl").write_bytes(f"{PIMO_PREFIXES}:a a pimo:Note ; nie:title 'Grüße' .".encode("cp1252"))
    assert read_sources("rdf", tmp_path).get_field("urn:x:a", "name") == "Grüße"


@pytest.mark.parametrize("content", ["Dear Ann,\nhello.\n", '<?xml version="1.0"?><xbel/>'])
def test_non_rdf_file_is_rejected(cli, write_file, content):
    assert "cannot be read as rdf" in cli("sources", "add", "rdf", write_file("g.ttl", content), expect=2).stderr


def test_missing_pyoxigraph_error_names_the_extra(cli, write_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    assert ".[rdf]" in cli("sources", "add", "rdf", write_file("g.ttl", PIMO_PREFIXES), expect=1).stderr
    assert ".[rdf]" in cli("export", expect=1).stderr


@pytest.mark.parametrize("extension", ["ttl", "trig", "rdf", "nt"])
def test_export_matches_plan(cli, document_tree, read_sources, write_file, tmp_path, extension):
    special_name_file = document_tree.create_file(os.fsdecode(b'a "b" <c> & \\ \x01\n\xe9#.txt'), age_days=900)
    pages = [{"id": "no iri> .", "kind": "page"}, {"id": "typo3:page/1", "kind": "page"}]
    cli("import", write_file("things.jsonl", pages))
    plan = read_sources("folder", document_tree.root).decisions_by_id
    export_path = tmp_path / f"out.{extension}"
    cli("export", export_path)

    properties_by_iri = defaultdict(dict)
    for quad in pyoxigraph.parse(path=export_path):
        predicate = quad.predicate.value.removeprefix("urn:ebbtide:")
        properties_by_iri[quad.subject.value][predicate] = quad.object.value
    expected_iris_by_id = {
        str(special_name_file): special_name_file.as_uri(),
        "no iri> .": "urn:ebbtide:id:no%20iri%3E%20.",
        "typo3:page/1": "typo3:page/1",
    }
    assert set(plan) == set(expected_iris_by_id)
    for document_id, record in plan.items():
        properties = properties_by_iri[expected_iris_by_id[document_id]]
        assert float(properties["buoyancy"]) == pytest.approx(record["buoyancy"], abs=1e-3)
        assert float(properties["preservationValue"]) == pytest.approx(record["preservation_value"], abs=1e-3)
        for slot in ("category", "visibility", "action", "copies"):
            assert properties[slot] == str(record[slot])
    label = properties_by_iri[special_name_file.as_uri()][f"{NEPOMUK_BASE_IRI}2007/08/15/nao#prefLabel"]
    assert label == 'a "b" <c> & \\ \ufffd\n\ufffd#.txt'


def test_reimported_export_adds_no_claims(cli, document_tree, read_sources, write_file):
    document_id = str(document_tree.create_file("contract.pdf", age_days=900))
    graph_path = write_file("g.ttl", f"{PIMO_PREFIXES}<file:///elsewhere/a.txt> a nfo:Document .")
    expected_value = read_sources("folder", document_tree.root, "rdf", graph_path).decisions_by_id[document_id][
        "preservation_value"
    ]
    export_path = write_file("export.ttl", cli("export").stdout)
    cli("sources", "remove", graph_path)

    inspector = read_sources("rdf", export_path)
    assert list(inspector.decisions_by_id) == [document_id]
    assert inspector.decisions_by_id[document_id]["preservation_value"] == pytest.approx(expected_value)
    document_row = inspector.space.ids.codes_by_value[document_id]
    assert document_row not in inspector.space.claims["rdf"].thing


def test_export_does_not_overwrite_source_files(cli, document_tree, read_sources, write_file):
    graph_path = write_file("g.ttl", PIMO_PREFIXES)
    document_path = document_tree.create_file("a.ttl", content=b"mine")
    read_sources("folder", document_tree.root, "rdf", graph_path)
    for path in (graph_path, document_path):
        assert "choose another name" in cli("export", path, expect=2).stderr
    assert graph_path.read_text() == PIMO_PREFIXES
    assert document_path.read_text() == "mine"
