"""Tests that `status` lists the records that exist on one device only."""

import os

import pytest


@pytest.fixture
def list_exposed_names(document_tree):
    """Create an invoice and a document that is no record, and return a function that lists what `status` reports."""
    document_tree.create_file("invoice.txt", age_days=900)
    document_tree.create_file("notes.txt", age_days=900)
    return lambda: list(map(os.path.basename, document_tree.get_status()["single_device_records"]))


def copy_records(document_tree):
    document_tree.create_plan()
    document_tree.apply_plan("--action", "preserve")


def test_copy_on_the_same_device_does_not_count(document_tree, list_exposed_names, cli):
    document_tree.create_plan()
    assert list_exposed_names() == ["invoice.txt"]

    copy_records(document_tree)

    assert list_exposed_names() == ["invoice.txt"]
    assert "config set vaults" in document_tree.get_status()["single_device_next_step"]
    assert "invoice.txt" in cli("status").stdout


def test_only_a_current_copy_on_another_device_counts(document_tree, list_exposed_names, other_disk):
    document_tree.configure_space(vaults=[other_disk])
    document_tree.create_plan()
    assert "ebbtide apply" in document_tree.get_status()["single_device_next_step"]

    copy_records(document_tree)
    assert list_exposed_names() == []
    assert document_tree.get_status()["single_device_next_step"] is None

    document_tree.create_file("invoice.txt", content=b"edited")
    document_tree.create_plan()
    assert list_exposed_names() == ["invoice.txt"]


def test_archiving_to_the_device_of_the_vault_exposes_a_record(document_tree, list_exposed_names, other_disk):
    document_tree.configure_space(vaults=[other_disk / "vault"], archive=other_disk / "archive")
    for name in ("vault", "archive"):
        (other_disk / name).mkdir()
    document_tree.plan_with_rules(("true", {"action": "archive", "copies": 1}))
    document_tree.apply_plan()

    assert document_tree.list_files() == set()
    assert list_exposed_names() == ["invoice.txt"]


def test_new_vault_on_another_device_protects_the_record(document_tree, list_exposed_names, other_disk):
    copy_records(document_tree)
    document_tree.configure_space(vaults=["~/Ebbtide/Vault", other_disk])
    copy_records(document_tree)

    assert list_exposed_names() == []
