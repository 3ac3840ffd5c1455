"""Tests the stored results of a source's scan: its skipped records and its immovable reasons."""

from ebbtide.adapters.sources.sync_state import get_skipped_records
from ebbtide.engine.space import internal_fields

VALID_CARD = "BEGIN:VCARD\nFN:Ann\nEND:VCARD\n"
TRUNCATED_CARD = "BEGIN:VCARD\nFN:Bo\n"


def test_skipped_records_last_until_file_is_repaired(read_sources, write_file):
    address_book = write_file("book.vcf", VALID_CARD + TRUNCATED_CARD * 2)
    read_sources("contacts", address_book)

    inspector = read_sources()
    skipped_records = get_skipped_records(inspector.space, "contacts")
    assert skipped_records.record_count == 2
    assert skipped_records.example.startswith(f"{address_book}: the entry at line 4")
    assert "The source contacts skipped 2 damaged records" in skipped_records.format_notice()
    assert "The source contacts skipped 2 damaged records" in inspector.notices
    assert get_skipped_records(inspector.space, "posts") is None

    address_book.write_text(VALID_CARD)
    assert get_skipped_records(read_sources().space, "contacts") is None


def test_stored_immovable_reasons_keep_their_wording(read_sources, document_tree, write_file):
    address_book = document_tree.create_file("book.vcf", content=VALID_CARD.encode())
    mbox_file = write_file("inbox", "From -\nSubject: hello\n\n")
    inspector = read_sources("folder", document_tree.root, "contacts", address_book, "mail", mbox_file)
    stored_reasons = set(inspector.space.get_text_column(internal_fields.SOURCE_IMMOVABLE_REASON).decode())
    assert stored_reasons == {"", "read as the source contacts", "part of a mailbox"}
