"""Tests MIME nesting limits, mbox separators and Gmail labels."""

import base64
import io
import json
import subprocess

import pytest
from support.filesystem import EBBTIDE_COMMAND

from ebbtide.adapters.content.extraction import ExtractionRequest, extract_content
from ebbtide.adapters.sources.mail import mbox
from ebbtide.adapters.sources.mail.gmail_labels import parse_gmail_labels

HEADERS = "From: ann@example.org\nSubject: test\n"
SEPARATOR = "From ann@example.org Mon Jan  6 10:00:00 2020\n"


def build_nested_message(depth, encode_header=str):
    levels = (
        f"Content-Type: {encode_header(f'multipart/mixed; boundary=b{level}x')}\n\n--b{level}x\n"
        for level in range(depth)
    )
    return HEADERS + "".join(levels)


def encode_word(text):
    return f"=?utf-8?b?{base64.b64encode(text.encode()).decode()}?="


def build_multipart(*mime_parts, boundary="outer"):
    body = "".join(f"--{boundary}\n{mime_part}\n" for mime_part in mime_parts)
    return f"{HEADERS}Content-Type: multipart/mixed; boundary={boundary}\n\n{body}--{boundary}--\n"


def encode_part(content, content_type="message/rfc822"):
    encoded = base64.encodebytes(content.encode()).decode()
    return f"Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n\n{encoded}"


UNDECODABLE_BODY = "Content-Type: text/plain\nContent-Transfer-Encoding: base64\n\n!!!a"
NESTED_MESSAGE_BUILDERS = {
    "plain": lambda: build_nested_message(20_000),
    "below the container limit": lambda: build_nested_message(1900),
    "encoded header": lambda: build_nested_message(20_000, encode_word),
    "attached": lambda: build_multipart(encode_part(build_nested_message(20_000))),
    "attached at the root": lambda: HEADERS + encode_part(build_nested_message(20_000)),
    "attached inline": lambda: build_multipart(
        "Content-Disposition: inline\n" + encode_part(build_nested_message(20_000), "Message/RFC822")
    ),
    "attached twice": lambda: build_multipart(encode_part(build_multipart(encode_part(build_nested_message(20_000))))),
    "beside an undecodable body": lambda: build_multipart(
        encode_part(build_multipart(UNDECODABLE_BODY, encode_part(build_nested_message(20_000))))
    ),
    "digest": lambda: build_multipart(encode_part(build_nested_message(20_000)).partition("\n")[2]).replace(
        "mixed", "digest"
    ),
    "forwarded repeatedly": lambda: HEADERS + "Content-Type: message/rfc822\n\n" * 20_000,
}


@pytest.mark.parametrize("case", NESTED_MESSAGE_BUILDERS)
def test_deeply_nested_message_is_skipped_and_named(cli, home_directory, case):
    (home_directory / "mail").mkdir()
    (home_directory / "mail/nested.eml").write_text(NESTED_MESSAGE_BUILDERS[case]())
    (home_directory / "mail/normal.eml").write_text(HEADERS + "\nHello\n")
    cli("sources", "add", "mail", home_directory / "mail")
    # A subprocess, so that a regression fails this test and does not end the test run.
    result = subprocess.run([*EBBTIDE_COMMAND, "plan", "--json"], capture_output=True, text=True, check=True)
    assert [json.loads(line)["id"] for line in result.stdout.splitlines()] == [str(home_directory / "mail/normal.eml")]
    assert "nested.eml" in result.stderr


def test_deeply_nested_message_in_mbox_is_skipped(read_sources, home_directory):
    (home_directory / "mailbox").write_text(f"{SEPARATOR}{HEADERS}\nHello\n\n{SEPARATOR}{build_nested_message(20_000)}")
    inspector = read_sources("mail", home_directory / "mailbox")
    assert len(inspector.decisions_by_id) == 1
    assert "MIME nesting exceeds" in inspector.notices


def test_text_extraction_skips_deeply_nested_message(write_file):
    path = write_file("nested.eml", build_nested_message(20_000))
    assert extract_content(ExtractionRequest(str(path), "email")).text == ""


def test_message_with_many_flat_parts_is_read(read_sources, write_file):
    path = write_file("wide.eml", build_multipart(*["Content-Type: text/plain\n\nHello"] * 5000))
    assert list(read_sources("mail", path).decisions_by_id) == [str(path)]


def test_forwarded_message_with_undecodable_body_keeps_attachments(read_sources, document_tree, write_file):
    saved_path = document_tree.create_file("offer.pdf", content=b"offer")
    forwarded = build_multipart(UNDECODABLE_BODY, encode_part("offer", "application/pdf"))
    path = write_file("forward.eml", build_multipart(encode_part(forwarded)))
    assert read_sources("mail", path, "folder", document_tree.root).get_related_ids(saved_path, "attached_to") == [
        str(path)
    ]


def split_mbox(text):
    return [content.decode() for _, content in mbox.split_messages(io.BytesIO(text.encode()), 10_000)]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "separator",
    [
        "From ",
        "From -",
        "From - ",
        "From - Sat Apr 12 2025 15:59:28",
        "From root",
        "From 1844347792267117879@xxx",
        "From 1844347792267117879@xxx Wed May 06 18:21:37 +0000 2026",
        "From ann at example.org  Mon Jan  6 10:00:00 2020",
        "From ???@??? Mon Jan 06 10:00:00 2020",
        "From ann@example.org Mon, 6 Jan 2020 10:00:00 +0100",
        "From ann@example.org Mon Jan  6 10:00 MET 2020 remote from gateway",
        f"From {'a1' * 20} Mon Sep 17 00:00:00 2001",
    ],
)
def test_mbox_separator_forms(separator, newline):
    message = f"{HEADERS}\nHello\n".replace("\n", newline)
    text = f"{separator}{newline}{message}{newline}" * 3
    assert mbox.starts_with_separator(text.encode())
    assert split_mbox(text) == [message] * 3


@pytest.mark.parametrize(
    "body",
    [
        "From 9:00 to 10:30\nRoom: 12",
        "From Berlin\nTo: Paris\nDate: Monday",
        "From \nNote: see below",
        "From ann@example.org\nSubject: lunch",
        "From Mon 6 Jan 2020 10:00 until 12:00\nRoom: 12",
        "From yesterday:\nFrom: bob@example.org\nSubject: lunch",
        f"From {'a1' * 20} Mon Sep 17 00:00:00 2001\nFrom: bob@example.org\nSubject: [PATCH] Fix",
    ],
)
def test_unescaped_body_line_is_not_a_separator(body):
    message = f"{HEADERS}\nHello\n\n{body}\n"
    assert split_mbox(f"{SEPARATOR}{message}\n" * 2) == [message] * 2


def test_mbox_with_bare_separators_is_read_incrementally(read_sources, home_directory):
    (home_directory / "mail").mkdir()
    for message_count in (2, 3):
        messages = (
            f"From \r\nX-Mozilla-Status: 0001\r\nSubject: {index}\r\n\r\nHi\r\n" for index in range(message_count)
        )
        (home_directory / "mail/Inbox").write_text("".join(messages))
        assert len(read_sources("mail", home_directory / "mail").decisions_by_id) == message_count


@pytest.mark.parametrize(
    ("header", "expected_flags", "expected_labels"),
    [
        ("Inbox,Important,Opened,Category Personal,Atlas", ("seen",), ("Atlas",)),
        ('Posteingang,Wichtig,Markiert,Kategorie: "Neuigkeiten",Atlas', ("flagged",), ("Atlas",)),
        ("Papierkorb,Geöffnet,IMAP_$Forwarded", ("deleted", "seen"), ()),
        ("Boîte de réception,Non lus,Favoris", ("flagged",), ()),
        ("Recibidos,Destacado,Categoría:Promociones", ("flagged",), ()),
        ("受信トレイ,スター付き", ("flagged",), ()),
        ("Inbox,Wichtig", (), ("Wichtig",)),
        ("Posteingang,Ungelesen,Kosz", (), ("Kosz",)),
        ('Sent,"Clients, former", Atlas ,', (), ("Clients, former", "Atlas")),
        (r'"\\Starred"', ("flagged",), ()),
        ("", (), ()),
    ],
)
def test_gmail_labels(header, expected_flags, expected_labels):
    assert parse_gmail_labels(header) == (expected_flags, expected_labels)


def test_encoded_gmail_labels_become_flags_and_tags(read_sources, write_file):
    path = write_file(
        "a.eml", f"{HEADERS}X-Gmail-Labels: {encode_word('Geöffnet,Wichtig,Markiert,Verträge')}\n\nHello\n"
    )
    inspector = read_sources("mail", path)
    assert inspector.get_field(path, "flags") == ("flagged", "seen")
    assert inspector.get_field(path, "tags") == ("Verträge",)
