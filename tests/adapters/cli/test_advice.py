"""Tests the formatting of remedies for the terminal and for remote clients."""

import pytest

from ebbtide.adapters.advice import format_notice, format_remote_error, format_terminal_error
from ebbtide.engine.database_errors import CorruptDatabaseError
from ebbtide.engine.errors import BadInput
from ebbtide.engine.service.notices import Notice, Remedy


@pytest.mark.parametrize("remedy", Remedy)
def test_every_remedy_names_a_command_or_option(remedy):
    text = format_notice(Notice("problem", remedy))
    assert "'ebbtide " in text or " --" in text


def test_remedy_names_a_non_default_space():
    notice = Notice("blocked", Remedy.RESOLVE_HOLD, 3, space_name="sales")
    assert format_notice(notice) == "blocked until you run 'ebbtide hold resolve 3 [NEW_PATH] --space sales'"


def test_only_the_terminal_gets_optional_remedies():
    error = BadInput(Notice("there is no run {7}", Remedy.LIST_RUNS))
    assert format_terminal_error(error) == "there is no run {7}; see 'ebbtide history'"
    assert format_remote_error(error) == "there is no run {7}"


def test_corrupt_database_gets_its_remedy_everywhere():
    error = CorruptDatabaseError("the database is corrupt")
    assert "'ebbtide store recover'" in format_terminal_error(error)
    assert "'ebbtide store recover'" in format_remote_error(error)


def test_remote_client_gets_required_remedies():
    error = BadInput(Notice("nothing was moved", Remedy.RAISE_MOVE_CAP, 40))
    assert "40% ('up_to' in the API)" in format_remote_error(error)
