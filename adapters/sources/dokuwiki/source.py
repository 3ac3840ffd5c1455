"""Implements the `dokuwiki` source: pages and media, with their changes, links, namespaces and similar pages."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from ebbtide.adapters.sources.dokuwiki.changes import report_changes
from ebbtide.adapters.sources.dokuwiki.installation import DEBIAN_DATA_DIRECTORY, Installation
from ebbtide.adapters.sources.dokuwiki.markup import extract_targets
from ebbtide.adapters.sources.dokuwiki.page_ids import NameIndex, decode_file_name
from ebbtide.adapters.sources.dokuwiki.similarity import find_nearest_neighbours
from ebbtide.adapters.sources.reader import Reader, Report, Unit
from ebbtide.adapters.sources.units import iter_file_units
from ebbtide.engine.service.sources import ScanContext

# These subdirectories of the data directory are also part of stored references.
_PAGES_DIRECTORY = "pages"
_MEDIA_DIRECTORY = "media"
_CHANGE_LOG_DIRECTORIES = {_PAGES_DIRECTORY: "meta", _MEDIA_DIRECTORY: "media_meta"}
_PAGE_URL_PREFIX = "/doku.php?id="
_MEDIA_URL_PREFIX = "/lib/exe/fetch.php?media="
_IMAGE_EXTENSIONS = (
    ".jpg",
    ".jpeg",
    ".png",
    ".gif",
    ".webp",
    ".avif",
    ".svg",
    ".ico",
    ".bmp",
    ".tif",
    ".tiff",
    ".heic",
)
_MAX_PAGE_BYTES = 20_000_000
_FILE_FINGERPRINT_LENGTH = 4  # `units` appends the fingerprints of the change log and the configuration


class _DataPath(NamedTuple):
    """The location of a page or media file inside a wiki's data directory."""

    subdirectory: str  # `_PAGES_DIRECTORY` or `_MEDIA_DIRECTORY`
    encoded_name: str  # the path below it, without the .txt extension of a page


class DokuWikiSource(Reader):
    """Reads each file together with its change log. The logs of deleted pages and of the whole wiki are never read."""

    owns_documents = True
    container_description = "a wiki"
    supplied_fields = (
        "author",
        "links_to",
        "attached_to",
        "part_of",
        "similar_to",
        "status",
        "url",
        "create events",
        "edit events",
    )

    def __init__(self, kind: str, scan_context: ScanContext, paths: list[str]) -> None:
        super().__init__(kind, scan_context, paths)
        self._wikis_by_root = {root: Installation(root) for root in paths}
        self._pages_by_path: dict[str, Unit] = {}
        self._name_indexes: dict[tuple[str, str], NameIndex] = {}  # by root and subdirectory

    def is_input_path(self, path: str) -> bool:
        """Exclude templates and other files that start with "." or "_", since no wiki name can refer to them."""
        first_character = path[path.rfind("/") + 1]
        return first_character not in "._"

    def units(self, root: str) -> Iterator[Unit]:
        """Yield a unit per page and media file, whose fingerprint also covers its change log and the configuration."""
        wiki = self._wikis_by_root[root]
        if _PAGES_DIRECTORY not in os.listdir(wiki.data_directory if os.path.exists(wiki.data_directory) else root):
            raise ValueError("no 'pages' or 'data/pages' directory found")
        subdirectories = [_PAGES_DIRECTORY]
        if os.path.lexists(f"{wiki.data_directory}/{_MEDIA_DIRECTORY}"):
            subdirectories.append(_MEDIA_DIRECTORY)

        for subdirectory in subdirectories:
            directory = f"{wiki.data_directory}/{subdirectory}"
            for file in iter_file_units(directory, self.is_input_path, self.is_excluded_path, self.listing_errors):
                if subdirectory == _PAGES_DIRECTORY:
                    if not file.path.endswith(".txt"):
                        continue
                    self._pages_by_path[file.path] = file
                try:
                    log_stat = os.stat(_get_change_log_path(wiki, _split_data_path(wiki, file.path)))
                    log_fingerprint = (log_stat.st_size, log_stat.st_ctime)
                except OSError:
                    log_fingerprint = (0, 0)
                yield Unit(file.path, root, (*file.fingerprint, *log_fingerprint, wiki.config_fingerprint), file.size)

    def read(self, unit: Unit, report: Report) -> None:
        wiki = self._wikis_by_root[unit.root]
        file = unit._replace(fingerprint=unit.fingerprint[:_FILE_FINGERPRINT_LENGTH])
        data_path = _split_data_path(wiki, file.path)
        name = decode_file_name(data_path.encoded_name)
        if data_path.subdirectory == _PAGES_DIRECTORY:
            _report_page(wiki, file, name, report)
        else:
            kind = "image" if name.endswith(_IMAGE_EXTENSIONS) else "file"
            report.thing(file.path, kind, name=name, url=_build_url(_MEDIA_URL_PREFIX, name), **file.file_fields)
        _report_namespaces(wiki, file.path, name, report)

        change_log = ""
        with suppress(FileNotFoundError):
            change_log = Unit(_get_change_log_path(wiki, data_path), unit.root, fingerprint=()).text()
        report_changes(file, change_log, wiki.users_by_login, report)

    def finalize_report(self, report: Report) -> None:
        """Link similar pages. All pages are reread, because any edit can change term weights and no text is stored."""
        page_ids = sorted(self._pages_by_path.keys() & self.space.ids.codes_by_value.keys())
        texts = (_read_page_text_or_empty(self._pages_by_path[page_id]) for page_id in page_ids)
        for page_index, neighbour_index, cosine in find_nearest_neighbours(texts):
            report.link(page_ids[page_index], "similar_to", page_ids[neighbour_index], cosine)

    def resolve(self, reference: str) -> Collection[int]:
        """Return the rows for `reference`, which is a root, a subdirectory and a wiki name, separated by NULs."""
        root, subdirectory, name = reference.split("\0", 2)
        if root not in self._wikis_by_root:
            return ()
        if (root, subdirectory) not in self._name_indexes:
            self._name_indexes[root, subdirectory] = self._build_name_index(self._wikis_by_root[root], subdirectory)
        return self._name_indexes[root, subdirectory].find_rows(name)

    @classmethod
    def discover(cls) -> list[str]:
        return [DEBIAN_DATA_DIRECTORY]

    def _build_name_index(self, wiki: Installation, subdirectory: str) -> NameIndex:
        rows = self.row_resolver.document_rows
        paths = self.space.ids.decode(rows)
        names = self.space.get_text_column("name")
        path_prefix = f"{wiki.data_directory}/{subdirectory}/"
        rows_by_name = {
            names[row]: row for path, row in zip(paths, rows.tolist(), strict=True) if path.startswith(path_prefix)
        }
        return NameIndex(rows_by_name, wiki.naming)


def _report_page(wiki: Installation, page: Unit, name: str, report: Report) -> None:
    """Report `page`, and a reference to each page and media file that it links to."""
    urls = _build_url(_PAGE_URL_PREFIX, name)
    if name == wiki.naming.start:
        urls += f" {_PAGE_URL_PREFIX}"  # an empty id also serves the start page
    report.thing(page.path, "page", name=name, url=urls, status="published", **page.file_fields)
    for target in dict.fromkeys(extract_targets(_read_page_text(page))):
        subdirectory = _MEDIA_DIRECTORY if target.is_media else _PAGES_DIRECTORY
        relation = "attachments" if target.is_media else "links_to"
        absolute_name = wiki.naming.resolve_link(target.name, name)
        report.refer(page.path, relation, f"{page.root}\0{subdirectory}\0{absolute_name}")


def _report_namespaces(wiki: Installation, document_id: str, name: str, report: Report) -> None:
    """Report the namespaces in `name` as nested collections, with the document in the innermost."""
    member_id = document_id
    namespace = name
    while namespace := namespace.rpartition(":")[0]:
        namespace_id = f"namespace:{wiki.data_directory}/{namespace}"
        report.thing(namespace_id, "collection", name=namespace)
        report.link(member_id, "part_of", namespace_id)
        member_id = namespace_id


def _build_url(prefix: str, name: str) -> str:
    return prefix + quote(name, safe=":", errors="surrogateescape")


def _split_data_path(wiki: Installation, path: str) -> _DataPath:
    subdirectory, _, encoded_name = path[len(wiki.data_directory) + 1 :].partition("/")
    if subdirectory == _PAGES_DIRECTORY:
        encoded_name = encoded_name.removesuffix(".txt")
    return _DataPath(subdirectory, encoded_name)


def _get_change_log_path(wiki: Installation, data_path: _DataPath) -> str:
    return f"{wiki.data_directory}/{_CHANGE_LOG_DIRECTORIES[data_path.subdirectory]}/{data_path.encoded_name}.changes"


def _read_page_text(page: Unit) -> str:
    return page.read(_MAX_PAGE_BYTES).decode("utf-8-sig", "replace")


def _read_page_text_or_empty(page: Unit) -> str:
    with suppress(OSError, ValueError):  # `read` has already reported the error
        return _read_page_text(page)
    return ""
