"""Maps requested URLs to the rows of documents."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from ebbtide.adapters.sources.accesslog.urls import Url
from ebbtide.adapters.sources.dokuwiki.page_ids import NameIndex, NamingSettings, WikiTarget
from ebbtide.adapters.sources.reference_resolver import RowResolver

type _QueryParameter = tuple[str, str]  # name and value

_MAX_WIKI_BASE_SEGMENTS = 5
_AMBIGUOUS_ROW = -1  # stands in for the row of a name that exists in several wikis


class UrlResolver:
    """Finds documents by wiki name, by their `url` field, by id, or by path under a scanned directory."""

    def __init__(self, row_resolver: RowResolver, scanned_directories: Sequence[str]) -> None:
        self._row_resolver = row_resolver
        self._scanned_directories = scanned_directories
        document_rows = row_resolver.document_rows
        self._document_rows = set(document_rows.tolist())
        # The key is a canonical path and the URL's alphabetically first query parameter, if it has any.
        self._document_urls: defaultdict[tuple[str, _QueryParameter | None], list[tuple[Url, int]]] = defaultdict(list)
        # These are canonical paths, each with the name of a parameter that distinguishes the documents at that path.
        self._identifying_parameters: set[tuple[str, str]] = set()

        page_rows_by_name: dict[str, int] = {}
        media_rows_by_name: dict[str, int] = {}
        url_column = row_resolver.space.get_text_column("url")
        has_url = url_column.codes[document_rows] != 0
        for row in document_rows[has_url].tolist():
            for url in map(Url.from_text, url_column[row].split()):
                if wiki_target := url.wiki_target:
                    rows_by_name = media_rows_by_name if wiki_target.is_media else page_rows_by_name
                    if rows_by_name.setdefault(wiki_target.name, row) != row:
                        rows_by_name[wiki_target.name] = _AMBIGUOUS_ROW
                else:
                    first_parameter = min(url.query.items(), default=None)
                    self._document_urls[url.canonical_path, first_parameter].append((url, row))
                    self._identifying_parameters.update((url.canonical_path, name) for name in url.query)

        self._has_wiki = bool(page_rows_by_name or media_rows_by_name)
        naming = NamingSettings(useslash=True)
        self._wiki_page_index = NameIndex(page_rows_by_name, naming)
        self._wiki_media_index = NameIndex(media_rows_by_name, naming)

    def find_rows(self, url: Url, wiki_base_paths: Sequence[str]) -> list[int]:
        """Return the rows of the documents at `url`. `wiki_base_paths` are the wiki locations seen in the log."""
        if self._has_wiki and (wiki_target := url.wiki_target):
            return [] if url.is_wiki_action else self._find_by_wiki_target(wiki_target)
        return (
            self._find_by_url_field(url) or self._find_by_path(url) or self._find_by_rewritten_url(url, wiki_base_paths)
        )

    def _find_by_wiki_target(self, target: WikiTarget) -> list[int]:
        index = self._wiki_media_index if target.is_media else self._wiki_page_index
        return [row for row in index.find_rows(target.name) if row != _AMBIGUOUS_ROW]

    def _find_by_url_field(self, url: Url) -> list[int]:
        """Return the documents whose `url` field matches most specifically. `url` may have additional parameters."""
        path = url.canonical_path
        lookup_parameters: Sequence[_QueryParameter | None] = [None]
        if any((path, name) in self._identifying_parameters for name in url.query):
            lookup_parameters = list(url.query.items())

        rows_by_specificity = defaultdict(set)
        for parameter in lookup_parameters:
            for document_url, row in self._document_urls.get((path, parameter), ()):
                is_host_compatible = not url.host or document_url.host in ("", url.host)
                if is_host_compatible and document_url.query.items() <= url.query.items():
                    specificity = (len(document_url.query), document_url.host == url.host)
                    rows_by_specificity[specificity].add(row)
        if not rows_by_specificity:
            return []
        return list(rows_by_specificity[max(rows_by_specificity)])

    def _find_by_path(self, url: Url) -> list[int]:
        """Return the document whose id is the URL's path, or else the files at that path in scanned directories."""
        path = posixpath.normpath(url.path).rstrip("/")
        rows_by_id = self._row_resolver.space.ids.codes_by_value
        for thing_id in (url.path, path, f"{path}/"):
            if rows_by_id.get(thing_id) in self._document_rows:
                return [rows_by_id[thing_id]]
        for file_path in (path, f"{path}/index.html", f"{path}/index.htm", f"{path}/index.php"):
            matching_rows = {
                row
                for directory in self._scanned_directories
                for row in self._row_resolver.find_by_id(directory + file_path)
            }
            if document_rows := matching_rows & self._document_rows:
                return list(document_rows)
        return []

    def _find_by_rewritten_url(self, url: Url, logged_base_paths: Sequence[str]) -> list[int]:
        """Resolve a rewritten wiki URL, which consists of a base path and a page name.

        If `logged_base_paths` is empty, each leading directory of the URL is tried as the base path.
        """
        if not self._has_wiki or url.is_wiki_action:
            return []
        for base_path in logged_base_paths or _list_leading_directories(url.path):
            if not url.path.startswith(f"{base_path}/"):
                continue
            page_name = url.path[len(base_path) + 1 :]
            if not page_name and base_path and not logged_base_paths:
                continue  # otherwise every directory of the site would count as the wiki's start page
            target = WikiTarget(is_media=False, name=page_name or url.query.get("id", ""))
            if rows := self._find_by_wiki_target(target):
                return rows
        return []


def _list_leading_directories(path: str) -> list[str]:
    """Return the ancestors of `path`, starting with "" for the root."""
    segments = path.split("/")
    return ["/".join(segments[:count]) for count in range(1, min(len(segments), _MAX_WIKI_BASE_SEGMENTS))]
