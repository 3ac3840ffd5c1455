"""Tests the `access-log` source, with lines as Apache 2.4, nginx 1.22 and Caddy 2.6 write them."""

import gzip
import json
import os
import time

import pytest
from support.filesystem import find_traces

from ebbtide.adapters.sources.accesslog import log_reader

BASE_TIME = 1_700_000_000  # 14 November 2023, 22:13:20 UTC
FIREFOX_USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:121.0) Gecko/20100101 Firefox/121.0"
W3C_HEADER = "#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) sc-status\r\n"


def format_line(
    target,
    seconds=0,
    *,
    status=200,
    user_agent=FIREFOX_USER_AGENT,
    client="198.51.100.7",
    user="-",
    method="GET",
    host="",
):
    """Return a line for a request `seconds` after `BASE_TIME`, in Combined format or, without `user_agent`, Common."""
    time_text = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(BASE_TIME + seconds))
    common_fields = f'{host} {client} - {user} [{time_text}] "{method} {target} HTTP/1.1" {status} 512'.lstrip()
    return f'{common_fields} "-" "{user_agent}"\n' if user_agent else f"{common_fields}\n"


def format_w3c_line(path, client):
    return f"2023-11-14 22:13:20 GET {path} - {client} - 200\r\n"


def get_view_offsets(inspector):
    """Return the view times of each viewed document, in seconds after `BASE_TIME`."""
    return {
        document_id: [view_time - BASE_TIME for view_time in view_times]
        for document_id in inspector.decisions_by_id
        if (view_times := inspector.get_event_times(document_id, "view"))
    }


def append_text(path, *texts):
    with open(path, "a", encoding="utf-8", newline="") as file:
        file.writelines(texts)


@pytest.fixture
def log_path(home_directory):
    (home_directory / "logs").mkdir()
    return home_directory / "logs/access.log"


@pytest.mark.parametrize(
    "log_text",
    [
        '::1 - jo do [15/Nov/2023:03:43:20 +0530] "GET /caf\\xc3\\xa9 HTTP/1.0" 304 -',
        'example.org:80 ::1 - - [14/Nov/2023:17:13:20 -0500] "GET /caf%C3%A9?a=b HTTP/2.0" 200 5 "-" "A \\"b\\"" 0.1',
        '192.0.2.1, 192.0.2.2 - - [14/Nov/2023:22:13:20 +0000] "GET http://example.org/cafe%CC%81 HTTP/1.1" 206 5',
        f"\ufeff{W3C_HEADER}2023-11-14 22:13:20 GET /café - ::1 {FIREFOX_USER_AGENT.replace(' ', '+')} 200\r",
        '{"time_local":"14/Nov/2023:23:13:20 +0100","request":"GET /café HTTP/1.1","status":"200"}',
        '{"time":"2023-11-14T17:13:20-05:00","method":"GET","uri":"/caf\\xC3\\xA9","status":200}',
        '{"level":"info","msg":"serving"}\n'
        + json.dumps({"ts": BASE_TIME + 0.4, "request": {"method": "GET", "uri": "/caf%C3%A9"}, "status": 200}),
    ],
    ids=["common", "virtual-host", "proxy-chain", "w3c", "nginx-json", "unescaped-json", "caddy"],
)
def test_log_formats(log_path, read_sources, log_text):
    append_text(log_path, log_text, "\n")
    inspector = read_sources("access-log", log_path)
    assert get_view_offsets(inspector) == {"/café": [0]}
    assert "damaged" not in inspector.notices


def test_errors_crawlers_and_assets_are_not_views(log_path, read_sources):
    append_text(
        log_path,
        format_line("/a"),
        format_line("/b", status=404),
        format_line("/c", status=301),
        format_line("/d", method="POST"),
        format_line("/e", user_agent="Mozilla/5.0 (compatible; bingbot/2.0)"),
        format_line("/f", user_agent="curl/7.88.1"),
        format_line("/g", user_agent="", client="::2"),
        format_line("/robots.txt", user_agent="", client="::2", status=404),
        format_line("/h/index.html", user_agent=""),
        format_line("/style.css?v=2"),
        format_line("/doku.php?id=i&s=1"),
    )
    inspector = read_sources("access-log", log_path)
    assert get_view_offsets(inspector) == {"/a": [0], "/h/": [0], "/doku.php?id=i": [0]}
    assert len(inspector.decisions_by_id) == 3


@pytest.mark.stores("sqlite")  # the test searches the database files
def test_user_names_are_stored_but_ip_addresses_are_not(log_path, read_sources, home_directory):
    append_text(log_path, format_line("/a", user="Anna"), format_line("/b"), format_line("/c", status=404))
    assert read_sources("access-log", log_path).list_ids_by_kind("person") == ["anna"]
    assert find_traces(home_directory / "state", "anna")
    assert not find_traces(home_directory / "state", "198.51.100")


def test_reloads_and_range_requests_count_once_across_scans(log_path, read_sources):
    append_text(log_path, format_line("/a.pdf"), format_line("/a.pdf", 5, status=206))
    append_text(log_path, format_line("/a.pdf", 20, client="::2"))
    read_sources("access-log", log_path)
    append_text(log_path, format_line("/a.pdf", 600, status=304), format_line("/a.pdf", 9000))
    assert get_view_offsets(read_sources()) == {"/a.pdf": [0, 20, 9000]}


def test_incomplete_last_line_is_read_once_complete(log_path, read_sources):
    last_line = format_line("/b")
    append_text(log_path, format_line("/a"), last_line[:60])
    inspector = read_sources("access-log", log_path)
    assert get_view_offsets(inspector) == {"/a": [0]}
    assert "damaged" not in inspector.notices

    append_text(log_path, last_line[60:])
    assert get_view_offsets(read_sources()) == {"/a": [0], "/b": [0]}


def test_w3c_header_and_crawlers_apply_beyond_lookback(log_path, read_sources, monkeypatch):
    monkeypatch.setattr(log_reader, "_LOOKBACK_BYTES", 0)
    append_text(log_path, W3C_HEADER, format_w3c_line("/robots.txt", "::2"), format_w3c_line("/a", "::1"))
    read_sources("access-log", log_path)
    append_text(log_path, format_w3c_line("/b", "::2"), format_w3c_line("/c+d", "::1"))
    assert get_view_offsets(read_sources()) == {"/a": [0], "/c d": [0]}


def test_log_rotation_neither_duplicates_nor_loses_views(log_path, read_sources):
    rotated_path = log_path.with_name("access.log.1")
    compressed_path = log_path.with_name("access.log.2.gz")
    expected_offsets = {"/a": [0, 4000, 8000], "/b": [0]}
    append_text(log_path.with_name("error.log"), "no request\n")
    append_text(log_path, format_line("/a"), format_line("/b"))
    read_sources("access-log", log_path.parent)

    append_text(log_path, format_line("/a", 4000))
    log_path.rename(rotated_path)
    append_text(log_path, format_line("/a", 8000))
    assert get_view_offsets(read_sources()) == expected_offsets

    compressed_path.write_bytes(gzip.compress(rotated_path.read_bytes()))
    rotated_path.unlink()
    assert get_view_offsets(read_sources()) == expected_offsets

    compressed_path.unlink()
    inspector = read_sources()
    assert get_view_offsets(inspector) == expected_offsets
    assert "damaged" not in inspector.notices


def test_malformed_lines_are_counted_and_skipped(log_path, read_sources):
    truncated_line = format_line("/b")[:-20] + "\n"
    invalid_month_line = format_line("/c").replace("Nov", "Mai")
    append_text(log_path, format_line("/a"), truncated_line, invalid_month_line, '{"status":\n', format_line("/d"))
    inspector = read_sources("access-log", log_path)
    assert get_view_offsets(inspector) == {"/a": [0], "/d": [0]}
    assert "skipped 3 damaged records" in inspector.notices
    assert "line 2" in inspector.notices
    assert "198" not in inspector.notices.replace(str(log_path.parent), "")  # the start of the client's IP address

    append_text(log_path, "more\n")
    assert "skipped 4 damaged records" in read_sources().notices


def test_truncated_gzip_log_is_read_up_to_the_truncation(log_path, read_sources):
    log_path.write_bytes(gzip.compress(format_line("/a").encode())[:-6])
    inspector = read_sources("access-log", log_path)
    assert get_view_offsets(inspector) == {"/a": [0]}
    assert "skipped 1 damaged record" in inspector.notices


def test_file_in_unknown_format_is_rejected(log_path, cli):
    append_text(log_path, "hello\n")
    assert "none of the log formats" in cli("sources", "add", "access-log", log_path, expect=2).stderr


def test_requests_match_documents_by_url_or_id(log_path, read_sources, cli, write_file):
    urls_by_id = {
        "home": "/",
        "us": "/about/us /index.php?id=12",
        "shop": "https://www.shop.example/cart",
        "/plain": None,
    }
    records = [{"id": page_id, "kind": "page", "url": url} for page_id, url in urls_by_id.items()]
    cli("import", write_file("pages.jsonl", records))
    append_text(
        log_path,
        format_line("/about/us/?utm=1", 0),
        format_line("/index.php?L=0&id=12", 10),
        format_line("/?id=12", 20),
        format_line("/index.php?id=13", 30),
        format_line("/?utm=1", 40),
        format_line("/plain", 50),
        format_line("/new", 60),
        format_line("/cart", 70, host="shop.example:443"),
        format_line("/cart", 80, host="other.example"),
        format_line("/cart", 90),
    )
    inspector = read_sources("access-log", log_path)
    assert get_view_offsets(inspector) == {"us": [0, 10, 20], "home": [40], "/plain": [50], "shop": [70, 90]}
    assert set(inspector.decisions_by_id) == set(urls_by_id)


def test_scanned_files_replace_pages_created_from_urls(log_path, read_sources, document_tree):
    index_file = document_tree.create_file("docs/index.html", age_days=2000)
    accented_file = document_tree.create_file("café.pdf", age_days=2000)
    non_utf8_file = document_tree.create_file(os.fsdecode(b"\xa4\xa4.html"), age_days=2000)
    append_text(
        log_path,
        format_line("/docs/"),
        format_line("/caf%E9.pdf", 10),
        format_line("/\\xa4\\xa4.html", 20),
        format_line("/../tree/café.pdf", 30),
    )
    assert "/docs/" in read_sources("access-log", log_path).decisions_by_id

    inspector = read_sources("folder", document_tree.root)
    assert inspector.get_event_times(index_file, "view") == [BASE_TIME]
    assert inspector.get_event_times(accented_file, "view") == [BASE_TIME + 10]
    assert inspector.get_event_times(non_utf8_file, "view") == [BASE_TIME + 20]
    assert len(inspector.decisions_by_id) == 3


@pytest.mark.parametrize("base_path", ["", "/team/wiki"])
def test_dokuwiki_url_forms(log_path, read_sources, home_directory, base_path):
    wiki_directory = home_directory / "wiki"
    page = wiki_directory / "pages/a/%D1%8F.txt"
    start_page = wiki_directory / "pages/start.txt"
    image = wiki_directory / "media/a/x.png"
    for path in (page, start_page, image):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    # DokuWiki redirects to a page after saving it. That request must not count as a view.
    os.utime(page, (BASE_TIME - 11, BASE_TIME - 11))
    append_text(log_path, format_line(f"{base_path}/a:я", -10, client="::2"))

    urls_by_path = {
        page: ["/doku.php?id=a:%D1%8F", "/doku.php?do=show&id=A%3A%D0%AF", "/doku.php/a/я", "/a:я", "/a/я?s[]=x"],
        start_page: ["/", "/doku.php", "/start"],
        image: ["/lib/exe/fetch.php?w=9&media=a:x.png", "/lib/exe/fetch.php/a/x.png", "/_media/a/x.png"],
    }
    ignored_urls = [
        "/a:я?do=edit",
        "/doku.php?id=start&do[save]=1",
        "/doku.php?idx=a",
        "/doku.php?id=no",
        "/blog/start",
    ]
    for urls in (*urls_by_path.values(), ignored_urls):
        for index, url in enumerate(urls):
            append_text(log_path, format_line(base_path + url, 10 * index))
    expected_offsets = {str(path): list(range(0, 10 * len(urls), 10)) for path, urls in urls_by_path.items()}
    assert get_view_offsets(read_sources("dokuwiki", wiki_directory, "access-log", log_path)) == expected_offsets


@pytest.mark.parametrize(
    ("sample_name", "expected_page_id", "expected_time"),
    [
        ("common", "/", 1328910127),
        ("common_vhost", "/", 1328910127),
        ("common_complete", "/", 1328910127),
        ("ncsa_extended", "/", 1328910127),
        ("iis", "/foo/bar", 1333238413),
        ("nginx_json", "/piwik.php", 1381416720),
        ("caddy_json", "/beta/", 1703373474),
        ("common_encoding_big5", None, 1328910127),
    ],
)
def test_sample_logs(shared_directory, log_path, read_sources, sample_name, expected_page_id, expected_time):
    content = (shared_directory / f"data/formats/access-log/{sample_name}.log").read_bytes()
    log_path.write_bytes(content.replace(b'" 301 ', b'" 200 '))  # some samples contain only a redirect
    inspector = read_sources("access-log", log_path)
    assert list(get_view_offsets(inspector).values()) == [[expected_time - BASE_TIME]]
    assert "damaged" not in inspector.notices
    assert expected_page_id is None or expected_page_id in inspector.decisions_by_id
