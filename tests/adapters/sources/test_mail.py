"""Tests the `mail` source on Maildir directories, mbox files and single messages."""

import io
import mailbox
import os
import shutil
from email import message_from_binary_file, policy
from email.message import EmailMessage
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.filesystem import SECONDS_PER_DAY

from ebbtide.adapters.sources.mail import mbox

BASE_TIME = 1_790_000_000
MBOX_SEPARATOR = b"From x Mon Jan  6 10:00:00 2020\n"

parametrize_mailbox_class = pytest.mark.parametrize("mailbox_class", [mailbox.Maildir, mailbox.mbox])


def build_message(subject, age_days=400, attachment=None, **headers):
    """Return a message from Ann, sent `age_days` before `BASE_TIME`. Its Message-ID is the subject's first word."""
    message = EmailMessage()
    message["From"] = "Ann <Ann@example.org>"
    message["To"] = "me@example.org, bo@example.org"
    message["Subject"] = subject
    message["Date"] = formatdate(BASE_TIME - age_days * SECONDS_PER_DAY)
    message["Message-ID"] = f"<{subject.split()[0]}@x>"
    for name, value in headers.items():
        message[name.replace("_", "-")] = value
    message.set_content("Hello\nFrom here on it is plain.\n")
    if attachment:
        message.add_attachment(attachment, "application", "octet-stream", filename="sent as.bin")
    return message


def add_messages(target_mailbox, *messages):
    """Add `messages` to `target_mailbox`, close it, and return their keys."""
    keys = [target_mailbox.add(message) for message in messages]
    target_mailbox.close()
    return keys


@pytest.fixture
def mailbox_path(home_directory):
    return home_directory / "box"


@pytest.fixture
def mail_directory(home_directory):
    directory = home_directory / "messages"
    directory.mkdir()
    return directory


@parametrize_mailbox_class
def test_people_and_threads(read_sources, mailbox_class, mailbox_path):
    add_messages(
        mailbox_class(mailbox_path),
        build_message("one Grüße"),
        build_message("three", age_days=398, In_Reply_To="<two@x>"),
        build_message("four", age_days=397, In_Reply_To="<two@x>", References="<one@x> <two@x>"),
        build_message("alone"),
    )
    inspector = read_sources("mail", mailbox_path)
    message_id = inspector.get_id_by_name("one Grüße")
    (thread_id,) = inspector.get_related_ids(inspector.get_id_by_name("three"), "part_of")
    thread_members = inspector.get_related_ids(thread_id, "members")
    assert len(thread_members) == 3
    assert message_id in thread_members
    assert inspector.get_related_ids(inspector.get_id_by_name("alone"), "part_of") == []
    assert inspector.get_related_ids(message_id, "author") == ["ann@example.org"]
    assert inspector.get_field("ann@example.org", "name") == "Ann"
    assert inspector.get_related_ids(message_id, "shared_with") == ["bo@example.org", "me@example.org"]
    assert inspector.get_event_times(message_id, "create") == [BASE_TIME - 400 * SECONDS_PER_DAY]
    assert "(4) are assessed and can be copied to a vault, but are never moved" in inspector.notices


@parametrize_mailbox_class
def test_saved_attachment_is_matched_by_content(read_sources, mailbox_class, mailbox_path, document_tree):
    saved_file = document_tree.create_file("renamed.pdf", age_days=300, content=b"the offer")
    same_name_file = document_tree.create_file("sent as.bin", age_days=300, content=b"the other")
    add_messages(mailbox_class(mailbox_path), build_message("one", attachment=b"the offer"), build_message("two"))
    inspector = read_sources("mail", mailbox_path, "folder", document_tree.root)
    message_id = inspector.get_id_by_name("one")
    assert inspector.get_related_ids(saved_file, "attached_to") == [message_id]
    assert inspector.get_related_ids(same_name_file, "attached_to") == []

    later_file = document_tree.create_file("saved later.pdf", age_days=1, content=b"the offer")
    saved_file.write_bytes(b"the offer, with remarks")
    inspector = read_sources()
    assert inspector.get_related_ids(saved_file, "attached_to") == [message_id]
    assert inspector.get_related_ids(later_file, "attached_to") == [message_id]


@parametrize_mailbox_class
def test_message_is_preserved_but_never_moved(
    read_sources, mailbox_class, mailbox_path, cli, home_directory, write_rules
):
    add_messages(mailbox_class(mailbox_path), build_message("one"), build_message("two"))
    original_contents = {path: path.read_bytes() for path in [mailbox_path, *mailbox_path.rglob("*")] if path.is_file()}
    message_id = read_sources("mail", mailbox_path).get_id_by_name("two")
    plan = cli("plan", "--json", "--rules", write_rules(("true", {"action": "archive", "copies": 1}))).records
    assert {record["action"] for record in plan} == {"keep"}
    cli("apply", "--yes")
    assert {path: path.read_bytes() for path in original_contents} == original_contents

    restored_path = home_directory / "out.eml"
    cli("restore", message_id, "--to", restored_path)
    with open(restored_path, "rb") as file:
        assert message_from_binary_file(file, policy=policy.default)["Subject"] == "two"

    vault_files = (home_directory / "Ebbtide/Vault").rglob("data/*")
    (vault_copy,) = (path for path in vault_files if b"Subject: two" in path.read_bytes())
    vault_copy.write_bytes(b"corrupt")
    assert "repaired" in cli("verify").stdout
    assert vault_copy.read_bytes() == restored_path.read_bytes()
    assert "never moved: part of a mailbox" in cli("explain", message_id).unwrapped_stdout


def test_purge_rejects_single_message_of_mbox(read_sources, cli, mailbox_path):
    add_messages(mailbox.mbox(mailbox_path), build_message("one"), build_message("two"))
    message_id = read_sources("mail", mailbox_path).get_id_by_name("one")
    assert "inside a mailbox" in cli("purge", message_id, "--yes", expect=1).stderr
    assert len(read_sources().decisions_by_id) == 2


@pytest.mark.parametrize("is_also_scanned", [False, True])
def test_maildir_flag_change_keeps_label(read_sources, cli, mail_directory, is_also_scanned):
    add_messages(mailbox.Maildir(mail_directory / "box"), build_message("one"))
    sources = ["mail", mail_directory / "box"]
    if is_also_scanned:
        sources += ["folder", mail_directory]
    old_path = read_sources(*sources).get_id_by_name("one")
    cli("label", old_path, "gold")
    new_path = old_path.replace("/new/", "/cur/") + ":2,FS"
    os.rename(old_path, new_path)

    inspector = read_sources()
    assert list(inspector.decisions_by_id) == [new_path]
    assert inspector.decisions_by_id[new_path]["category"] == "gold"
    assert inspector.decisions_by_id[new_path]["kind"] == "email"
    assert inspector.get_field(new_path, "flags") == ("flagged", "seen")
    assert inspector.get_related_ids(new_path, "author") == ["ann@example.org"]


def test_ids_survive_mbox_append_and_compaction(read_sources, mailbox_path):
    keys = add_messages(mailbox.mbox(mailbox_path), build_message("one"), build_message("two"), build_message("three"))
    inspector = read_sources("mail", mailbox_path)
    original_ids = {subject: inspector.get_id_by_name(subject) for subject in ("two", "three")}

    add_messages(mailbox.mbox(mailbox_path), build_message("four", X_Mozilla_Status="0005", X_Mozilla_Keys="$label1"))
    inspector = read_sources()
    assert len(inspector.decisions_by_id) == 4
    assert inspector.get_field(inspector.get_id_by_name("four"), "flags") == ("flagged", "seen")
    assert inspector.get_field(inspector.get_id_by_name("four"), "tags") == ("important",)

    compacted_mailbox = mailbox.mbox(mailbox_path)
    compacted_mailbox.remove(keys[0])
    add_messages(compacted_mailbox, build_message("expunged", X_Mozilla_Status="0009"))
    inspector = read_sources()
    assert len(inspector.decisions_by_id) == 3
    assert {subject: inspector.get_id_by_name(subject) for subject in original_ids} == original_ids


def test_changes_at_end_of_mbox_are_detected(read_sources, mailbox_path):
    add_messages(mailbox.mbox(mailbox_path), build_message("one"), build_message("two", X_Mozilla_Status="0001"))
    read_sources("mail", mailbox_path)
    add_messages(mailbox.mbox(mailbox_path), build_message("one"))
    assert len(read_sources().decisions_by_id) == 3

    with open(mailbox_path, "ab") as file:
        file.write(b"the rest of a message that was still arriving\n")
    assert len(read_sources().decisions_by_id) == 3

    expunged_content = mailbox_path.read_bytes().replace(b"Status: 0001", b"Status: 0009")
    mailbox_path.write_bytes(expunged_content)
    assert len(read_sources().decisions_by_id) == 2


def test_moved_message_keeps_hold_label_and_attachment(read_sources, cli, document_tree, mail_directory):
    saved_file = document_tree.create_file("offer.pdf", age_days=300, content=b"the offer")
    inbox_path = mail_directory / "Inbox"
    keys = add_messages(mailbox.mbox(inbox_path), build_message("one", attachment=b"the offer"), build_message("two"))
    old_id = read_sources("mail", mail_directory, "folder", document_tree.root).get_id_by_name("one")
    cli("label", old_id, "gold")
    cli("hold", "add", old_id)
    saved_file.write_bytes(b"edited")
    inbox = mailbox.mbox(inbox_path)
    add_messages(mailbox.Maildir(mail_directory / "Case"), inbox.pop(keys[0]))
    inbox.close()

    inspector = read_sources()
    new_id = inspector.get_id_by_name("one")
    assert "/Case/" in new_id
    assert inspector.decisions_by_id[new_id]["category"] == "gold"
    assert inspector.get_related_ids(saved_file, "attached_to") == [new_id]
    assert "on hold" in cli("purge", new_id, "--yes", expect=1).stderr


def test_forwarded_and_crlf_text_attachments_are_matched(read_sources, document_tree, home_directory):
    forwarded_file = document_tree.create_file("inner.bin", age_days=9, content=b"inner")
    text_file = document_tree.create_file("table.csv", age_days=9, content=b"a,b\n1,2\n")
    message = build_message("outer")
    message.add_attachment(build_message("inner", attachment=b"inner"))
    message.add_attachment("a,b\n1,2\n", disposition="inline", filename="table.csv")
    message_path = home_directory / "a.eml"
    message_path.write_bytes(message.as_bytes(policy=policy.SMTP))
    inspector = read_sources("mail", message_path, "folder", document_tree.root)
    assert inspector.get_related_ids(message_path, "attachments") == [str(forwarded_file), str(text_file)]


def test_sender_name_with_unquoted_comma(read_sources, home_directory):
    content = build_message("one").as_bytes(policy=policy.SMTP)
    message_path = home_directory / "a.eml"
    message_path.write_bytes(content.replace(b"Ann <Ann@example.org>", b"Lee, Ann <ann@x.org>"))
    assert read_sources("mail", message_path).get_related_ids(message_path, "author") == ["ann@x.org"]


def test_non_mail_files_in_mail_directory_stay_movable(read_sources, document_tree):
    document_tree.create_file("a.eml", age_days=2000, content=build_message("one").as_bytes())
    pdf_file = document_tree.create_file("new/report.pdf", age_days=2000)
    text_file = document_tree.create_file("letter.txt", age_days=2000, content=b"From here on we differ\nSubject: x\n")
    inspector = read_sources("folder", document_tree.root, "mail", document_tree.root)
    assert inspector.decisions_by_id[str(pdf_file)]["action"] == "archive"
    assert inspector.decisions_by_id[str(text_file)]["action"] == "archive"
    assert len(inspector.decisions_by_id) == 3
    assert "damaged" not in inspector.notices


def test_legacy_headers_and_implausible_dates(read_sources, mail_directory):
    (mail_directory / "encoded.eml").write_bytes(
        b"From: =?iso-8859-1?q?Ren=E9?= <r@x.org>\nSubject: =?koi8-r?b?8NLJ18XU?=\nDate: 1 Jul 98 12:00 EDT\n\n."
    )
    (mail_directory / "raw.eml").write_bytes(
        b"From: old@x.org (Old Style)\nSubject: Caf\xe9\nDate: Mon, 1 Jan 2099 00:00:00 +0000\n"
        b"Received: by x; Thu, 2 Jan 2020 03:00:00 +0300\n\n."
    )
    inspector = read_sources("mail", mail_directory)
    assert len(inspector.decisions_by_id) == 2
    assert inspector.get_field(inspector.get_id_by_name("Привет"), "created") == 899308800
    assert inspector.get_field("r@x.org", "name") == "René"
    assert inspector.get_field(inspector.get_id_by_name("Café"), "created") == 1577923200  # from the Received header
    assert inspector.get_field("old@x.org", "name") == "Old Style"


def test_corrupt_message_is_skipped_and_keeps_old_metadata(read_sources, mail_directory):
    message_path = mail_directory / "one.eml"
    message_path.write_bytes(build_message("one").as_bytes())
    (mail_directory / "noise.eml").write_bytes(bytes(range(256)))
    inspector = read_sources("mail", mail_directory)
    assert list(inspector.decisions_by_id) == [str(message_path)]
    assert "skipped 1 damaged record" in inspector.notices
    assert "noise.eml" in inspector.notices
    assert "skipped 1 damaged record" in read_sources().notices

    message_path.write_bytes(b"\0" * 50)
    assert read_sources().get_related_ids(message_path, "author") == ["ann@example.org"]


def test_missing_mailbox_is_offline_and_blocks_moves(read_sources, document_tree, mailbox_path, cli):
    add_messages(mailbox.Maildir(mailbox_path), build_message("one"))
    old_file = document_tree.create_file("old.txt", age_days=2000)
    inspector = read_sources("mail", mailbox_path, "folder", document_tree.root)
    assert inspector.decisions_by_id[str(old_file)]["action"] == "archive"

    shutil.move(mailbox_path, mailbox_path.with_name("moved"))
    inspector = read_sources(expect=1)
    assert "box is offline" in inspector.notices
    assert [record["action"] for record in inspector.decisions_by_id.values()] == ["keep", "keep"]

    cli("sources", "remove", mailbox_path)
    assert list(read_sources().decisions_by_id) == [str(old_file)]


def test_large_maildir_is_read_in_parallel(read_sources, mailbox_path):
    messages_in_threads_of_three = [
        build_message(f"m{index}", In_Reply_To=f"<m{index - index % 3}@x>") for index in range(600)
    ]
    add_messages(mailbox.Maildir(mailbox_path), *messages_in_threads_of_three)
    inspector = read_sources("mail", mailbox_path)
    assert len(inspector.decisions_by_id) == 600
    assert len(inspector.list_ids_by_kind("collection")) == 200


@given(bodies=st.lists(st.text("aF rom\n:>", max_size=60), max_size=6), block_bytes=st.integers(41, 80))
def test_mbox_split_is_independent_of_block_size(bodies, block_bytes):
    expected_messages = [
        f"Subject: {index}\n\n{body}.\n".replace("\nFrom ", "\n>From ").encode() for index, body in enumerate(bodies)
    ]
    content = b"".join(MBOX_SEPARATOR + message + b"\n" for message in expected_messages)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(mbox, "_BLOCK_BYTES", block_bytes)
        monkeypatch.setattr(mbox, "_LOOKAHEAD_BYTES", 50)
        offsets_and_messages = list(mbox.split_messages(io.BytesIO(content), max_message_bytes=1000))
    assert [message for _, message in offsets_and_messages] == expected_messages
    assert all(content.startswith(message, offset) for offset, message in offsets_and_messages)


def test_samples_match_standard_library_parser(read_sources, shared_directory):
    maildir_path = shared_directory / "data/formats/maildir"
    inspector = read_sources("mail", maildir_path, "mail", shared_directory / "data/formats/mbox")
    message_paths = [path.resolve() for path in maildir_path.rglob("*:2,")]
    assert len(message_paths) > 50
    for path in message_paths:
        with path.open("rb") as file:
            expected_message = message_from_binary_file(file, policy=policy.default)
        assert inspector.get_field(path, "name") == " ".join(expected_message["Subject"].split())
        assert inspector.get_related_ids(path, "author") == [expected_message["From"].addresses[0].addr_spec.lower()]
        assert inspector.get_field(path, "created") == expected_message["Date"].datetime.timestamp()
    assert "damaged" not in inspector.notices
    assert sum("unmunged" in message_id for message_id in inspector.decisions_by_id) == 2
