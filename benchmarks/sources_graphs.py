"""Times the sources `rdf` and `typo3`, and the RDF export."""

import argparse
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from source_timing import SourceSpec, benchmark_source
from timing import create_scratch_directory, run_ebbtide

_BENCHMARK_NAMES = ["rdf", "typo3", "export"]
_DOCUMENTS_PER_PROJECT = 50

_ONTOLOGY_BASE_URL = "http://www.semanticdesktop.org/ontologies"
_ONTOLOGY_DATES = {
    "nao": "2007/08/15",
    "nie": "2007/01/19",
    "nfo": "2007/03/22",
    "pimo": "2007/11/01",
    "nuao": "2010/01/25",
}

_START_TIME = 1_600_000_000
_ELEMENTS_PER_PAGE = 4
_CHANGES_PER_PAGE = 10
_CHANGE_INTERVAL_SECONDS = 9000
_USER_COUNT = 20
_BODY_HTML = "<p>Some words of a paragraph.</p>" * 20
# The values of sys_history.actiontype.
_ACTION_ADD = 1
_ACTION_MODIFY = 2
# The columns of each table after its primary key, `uid`.
_TYPO3_COLUMNS = {
    "pages": "pid, tstamp, crdate, deleted, hidden, starttime, endtime, doktype, title, slug",
    "tt_content": "pid, tstamp, deleted, hidden, bodytext",
    "sys_file": "tstamp, missing, storage, size, modification_date, identifier, name, mime_type",
    "sys_file_reference": "pid, tstamp, deleted, uid_local, uid_foreign, tablenames",
    "be_users": "tstamp, username, email",
    "sys_history": "tstamp, actiontype, usertype, userid, tablename, recuid, history_data",
}


def write_rdf(directory: Path, document_count: int) -> list[SourceSpec]:
    """Write a Turtle file in which each document has a file, a tag, a project, a related document and two uses."""
    lines = [f"@prefix {name}: <{_ONTOLOGY_BASE_URL}/{date}/{name}#> ." for name, date in _ONTOLOGY_DATES.items()]
    lines.append("@prefix : <urn:x:> .")
    project_count = document_count // _DOCUMENTS_PER_PROJECT
    for index in range(project_count):
        project = f':p{index} a pimo:Project ; nao:prefLabel "Project {index}" .'
        tag = f':t{index} a nao:Tag ; nao:prefLabel "t{index}" .'
        lines.append(f"{project} {tag}")
    for index in range(document_count):
        project_index = index // _DOCUMENTS_PER_PROJECT
        file_iri = f"<file:///srv/documents/{project_index}/report%20{index}.pdf>"
        lines += [
            f':d{index} a pimo:Document ; nao:prefLabel "Report {index}" ; pimo:groundingOccurrence {file_iri} ;',
            f"  pimo:partOf :p{project_index} ; nao:hasTag :t{index % project_count} ; pimo:isRelated :d{index // 2} .",
            f'{file_iri} a nfo:FileDataObject ; nfo:fileSize {index} ; nfo:fileLastModified "2022-06-29T17:01:08Z" .',
        ]
        for year in (2023, 2024):
            lines.append(f'[] a nuao:UsageEvent ; nuao:involves :d{index} ; nuao:start "{year}-01-05T10:00:00Z" .')
    turtle_path = directory / "pimo.ttl"
    turtle_path.write_text("\n".join(lines))
    return [SourceSpec("rdf", turtle_path)]


def iter_page_rows(page_id: int) -> Iterator[tuple[str, tuple]]:
    """Yield the table name and the row for a TYPO3 page, its content elements, its file and its history."""
    modified_time = _START_TIME + page_id
    parent_id = page_id // 10
    is_hidden = page_id % 9 == 0
    title = f"Page {page_id}"
    yield "pages", (page_id, parent_id, modified_time, _START_TIME, 0, is_hidden, 0, 0, 1, title, f"/page-{page_id}")

    first_element_id = _ELEMENTS_PER_PAGE * page_id
    for index in range(_ELEMENTS_PER_PAGE):
        body = f'{_BODY_HTML}<a href="t3://page?uid={page_id // (index + 2)}">'
        yield "tt_content", (first_element_id + index, page_id, modified_time, 0, 0, body)

    file_name = f"{page_id}.jpg"
    file_path = f"/fileadmin/{file_name}"
    file_size = 1000 * page_id
    yield "sys_file", (page_id, _START_TIME, 0, 0, file_size, _START_TIME, file_path, file_name, "image/jpeg")
    yield "sys_file_reference", (page_id, page_id, _START_TIME, 0, page_id, first_element_id, "tt_content")

    # The page is created, then published, and then its first element is edited repeatedly.
    publication = json.dumps({"oldRecord": {"hidden": 1}, "newRecord": {"hidden": "0"}})
    changes = [(_ACTION_ADD, "pages", page_id, "{}"), (_ACTION_MODIFY, "pages", page_id, publication)]
    changes += [(_ACTION_MODIFY, "tt_content", first_element_id, _BODY_HTML)] * (_CHANGES_PER_PAGE - len(changes))
    user_id = page_id % _USER_COUNT + 1
    for index, (action_type, table_name, record_id, data) in enumerate(changes):
        change_id = _CHANGES_PER_PAGE * page_id + index
        change_time = modified_time + _CHANGE_INTERVAL_SECONDS * index
        yield "sys_history", (change_id, change_time, action_type, "BE", user_id, table_name, record_id, data)


def write_typo3(directory: Path, page_count: int) -> list[SourceSpec]:
    rows_by_table: dict[str, list[tuple]] = {table_name: [] for table_name in _TYPO3_COLUMNS}
    for user_id in range(1, _USER_COUNT + 1):
        rows_by_table["be_users"].append((user_id, _START_TIME, f"u{user_id}", f"u{user_id}@example.org"))
    for page_id in range(1, page_count + 1):
        for table_name, row in iter_page_rows(page_id):
            rows_by_table[table_name].append(row)

    database_path = directory / "cms.sqlite"
    with closing(sqlite3.connect(database_path)) as connection:
        for table_name, rows in rows_by_table.items():
            placeholders = ", ".join("?" * len(rows[0]))
            connection.execute(f"CREATE TABLE {table_name} (uid INTEGER PRIMARY KEY, {_TYPO3_COLUMNS[table_name]})")
            connection.executemany(f"INSERT INTO {table_name} VALUES ({placeholders})", rows)
        connection.commit()
    return [SourceSpec("typo3", database_path)]


def benchmark_export(document_count: int) -> None:
    with create_scratch_directory() as scratch_directory:
        things_path = scratch_directory / "things.csv"
        with open(things_path, "w") as file:
            file.write("id,size,modified\n")
            for index in range(document_count):
                year = 2010 + index % 15
                file.write(f"/srv/{index // _DOCUMENTS_PER_PROJECT}/report {index}.pdf,{index},{year}-01-01\n")
        run_ebbtide(scratch_directory, "import", things_path)
        export = run_ebbtide(scratch_directory, "export", scratch_directory / "export.ttl")
    print(f"export, {document_count:,} documents: {export.seconds:.2f} s, {export.peak_megabytes:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=_BENCHMARK_NAMES, help="the benchmarks to run (default: all)")
    selected_names = parser.parse_args().names or _BENCHMARK_NAMES

    if "rdf" in selected_names:
        benchmark_source("rdf", write_rdf, base_count=5000, item_label="resources")
    if "typo3" in selected_names:
        benchmark_source("typo3", write_typo3, base_count=2000, item_label="pages")
    if "export" in selected_names:
        for document_count in (10_000, 100_000):
            benchmark_export(document_count)


if __name__ == "__main__":
    main()
