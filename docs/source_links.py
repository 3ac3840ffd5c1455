"""MkDocs hooks that publish the repository's files to which pages link, so that one link works in both places."""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from mkdocs.utils import get_relative_url

_PROJECT_ROOT = Path(__file__).parent.parent
_PARENT_LINK_PATTERN = re.compile(r"(?<=\]\()\.\./[^)#]+(?=\))")


def _find_source_path(page_uri: str, link: str) -> str | None:
    """Return the target of `link` relative to the repository, if it is an existing file outside docs/."""
    path = posixpath.normpath(posixpath.join("docs", posixpath.dirname(page_uri), link))
    return path if not path.startswith("docs/") and (_PROJECT_ROOT / path).is_file() else None


def _format_site_uri(source_path: str) -> str:
    return f"source/{source_path}.txt"  # a browser would download a .py or .yaml file instead of showing it


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add each linked file to the site."""
    source_paths = {
        _find_source_path(page.src_uri, link)
        for page in files.documentation_pages()
        for link in _PARENT_LINK_PATTERN.findall(page.content_string)
    }
    for path in filter(None, source_paths):
        files.append(File.generated(config, _format_site_uri(path), abs_src_path=str(_PROJECT_ROOT / path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Redirect the links to those files. A link to a missing file is unchanged, so that MkDocs reports it."""

    def rewrite_link(match: re.Match[str]) -> str:
        path = _find_source_path(page.file.src_uri, match[0])
        return get_relative_url(_format_site_uri(path), page.file.src_uri) if path else match[0]

    return _PARENT_LINK_PATTERN.sub(rewrite_link, markdown)
