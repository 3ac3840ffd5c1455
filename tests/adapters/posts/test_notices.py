"""Tests the notice that `posts summary` prints when an archive contains damaged posts."""

import pytest

SKIPPED_RECORD_NOTICE = "The source posts skipped 1 damaged record"


@pytest.fixture
def damaged_archive_files(archives):
    """Return the files of a Mastodon archive with one valid post and one that has no publication time."""
    damaged_activity = {"type": "Create", "object": {"id": "damaged"}}
    return {"outbox.json": archives.format_outbox([archives.build_toot(1), damaged_activity])}


def assert_notice_and_valid_post(result):
    assert result.stderr.count(SKIPPED_RECORD_NOTICE) == 1
    assert [record["text"] for record in result.records] == ["hello"]


def test_summary_of_archive_reports_damaged_post(archives, damaged_archive_files, cli):
    archive_path = archives.write_archive(damaged_archive_files)
    assert_notice_and_valid_post(cli("posts", "summary", archive_path, "--json"))


def test_summary_of_space_reports_damaged_post(archives, damaged_archive_files, cli):
    archives.add_source(damaged_archive_files)
    assert_notice_and_valid_post(cli("posts", "summary", "--json"))

    # After a stored scan the unchanged archive is not parsed again, so the notice depends on the stored state.
    cli("plan")
    assert_notice_and_valid_post(cli("posts", "summary", "--json"))


def test_summary_of_valid_archive_prints_no_notice(archives, cli):
    archive_path = archives.write_archive({"outbox.json": archives.format_outbox([archives.build_toot(1)])})
    assert "skipped" not in cli("posts", "summary", archive_path, "--json").stderr
