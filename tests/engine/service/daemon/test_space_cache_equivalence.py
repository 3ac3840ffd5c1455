"""Tests that an incrementally updated `SpaceCache` gives the same decisions as a full scan and assessment."""

import json
import os
import random
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from support.filesystem import SECONDS_PER_DAY

from ebbtide.adapters import watcher
from ebbtide.adapters.sources.folder import rename_detection
from ebbtide.engine.service.admin import imports
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.planning import planner
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.record_loader import RecordTable

SEED_COUNT = int(os.environ.get("SEEDS", 4))
FLOAT_TOLERANCE = 1e-6
FILE_NAMES = ["a.jpg", "a.cr2", "a.xmp", "lease contract.pdf", "setup.exe", "note.md", "b (1).txt", "b.txt", "x.png"]
RULES = [
    ('all(project, since("closed") > 1d)', {"action": "archive"}),
    ('path like "*/Tax/*" or author.role == "boss"', {"copies": 3}),
    ("has(attached_to) or has(duplicate_of)", {"visibility": "hide"}),
    ('events("edit", 30d) > 1', {"visibility": "pin"}),
    ("size > 3", {"action": "archive"}),
]


class RecordBatch(NamedTuple):
    record_type: str
    records: list[dict]


class ChangeGenerator:
    """Makes random changes to the files below `root`, and collects random records in `pending_batches`.

    A change does nothing if it finds no suitable path.
    """

    def __init__(self, root, seed):
        self.root = root
        self.rng = random.Random(seed)
        self.pending_batches = []

    def make_random_changes(self):
        """Make one change, or sometimes four."""
        operations = [  # An operation that is listed twice is twice as likely.
            self.create_file,
            self.edit_file,
            self.delete_path,
            self.rename_file,
            self.create_directory,
            self.move_directory,
            self.link_file,
            self.create_file,
            self.tag_file,
            self.queue_records,
            self.queue_records,
        ]
        for _ in range(self.rng.choice([1, 1, 4])):
            operation = self.rng.choice(operations)
            operation()

    def _choose_existing_path(self, predicate):
        paths = sorted(path for path in self.root.rglob("*") if predicate(path) and not path.is_symlink())
        return self.rng.choice(paths) if paths else None

    def _choose_unused_path(self, names=FILE_NAMES):
        """Return one of `names` in a random directory, or None if that path exists."""
        directory = self.root
        if self.rng.random() < 0.7:
            directory = self._choose_existing_path(Path.is_dir) or self.root
        path = directory / self.rng.choice(names)
        return None if os.path.lexists(path) else path

    def _write_random_content(self, path):
        random_bytes = self.rng.randbytes(self.rng.randrange(9))
        path.write_bytes(self.rng.choice([b"same", b"![](x.png)", random_bytes]))
        mtime = time.time() - self.rng.uniform(0, 2000) * SECONDS_PER_DAY
        os.utime(path, (1e9, mtime))

    def create_file(self):
        if path := self._choose_unused_path():
            self._write_random_content(path)

    def edit_file(self):
        if path := self._choose_existing_path(Path.is_file) or self._choose_unused_path():
            self._write_random_content(path)

    def delete_path(self):
        path = self._choose_existing_path(Path.exists)
        if path is None:
            return
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()

    def rename_file(self):
        if (old_path := self._choose_existing_path(Path.is_file)) and (new_path := self._choose_unused_path()):
            old_path.rename(new_path)

    def create_directory(self):
        if directory := self._choose_unused_path(["Tax", "Downloads", "node_modules", "Tool.app", "sub"]):
            directory.mkdir()
            self._write_random_content(directory / self.rng.choice(FILE_NAMES))

    def move_directory(self):
        old_path = self._choose_existing_path(Path.is_dir)
        new_path = self._choose_unused_path(["Tax", "Dropbox", "old", "sub"])
        if old_path and new_path and not new_path.is_relative_to(old_path):
            old_path.rename(new_path)

    def link_file(self):
        if (target_path := self._choose_existing_path(Path.is_file)) and (link_path := self._choose_unused_path()):
            create_link = self.rng.choice([os.link, os.symlink])
            create_link(target_path, link_path)

    def tag_file(self):
        if path := self._choose_existing_path(Path.is_file):
            os.setxattr(path, "user.xdg.tags", self.rng.choice([b"keep", b""]))

    def queue_records(self):
        rng = self.rng
        id_ = rng.choice([str(self._choose_existing_path(Path.is_file)), "memo.txt", "plan final.doc"])
        timestamp = time.time() - rng.uniform(-5, 400) * SECONDS_PER_DAY
        action = rng.choice(["view", "edit", "share", "delete"])
        candidates = [
            ("events", {"time": timestamp, "resource": id_, "action": action, "actor": rng.choice(["ann", "bo"])}),
            ("events", {"time": timestamp, "resource": "atlas", "action": "closed"}),
            ("things", {"id": id_, "project": rng.choice(["atlas", "zeus"]), "author": "ann"}),
            ("things", {"id": id_, "type": rng.choice(["contract", ""]), "name": rng.choice(FILE_NAMES)}),
            ("things", {"id": "ann", "kind": "person", "role": rng.choice(["boss", "friend"])}),
            ("links", {"source": id_, "target": "memo.txt", "weight": rng.random()}),
        ]
        record_type, record = rng.choice(candidates)
        self.pending_batches.append(RecordBatch(record_type, [record]))


def get_fields_by_id(assessment):
    """Return the fields of each document's decision, and its immovable reason."""
    immovable_reasons = assessment.facts.space.get_text_column(internal_fields.IMMOVABLE_REASON)
    fields_by_id = {}
    for decision in assessment:
        fields = {name: getattr(decision, name) for name in decision.__struct_fields__}
        fields["immovable_reason"] = immovable_reasons[assessment.get_row(decision.id)]
        fields_by_id[decision.id] = fields
    return fields_by_id


def approximate_floats(fields):
    return {
        name: pytest.approx(value, abs=FLOAT_TOLERANCE) if isinstance(value, float) else value
        for name, value in fields.items()
    }


def assert_cache_matches_full_plan(space_cache, reference_directory, batches, now):
    """Post `batches` to the cache, import them into the reference state directory, and compare the decisions."""
    for record_type, records in batches:
        space_cache.post_records(AppContext(), record_type, json.dumps(records).encode())
        tables = RecordTable.iter_from_records(record_type, records, str)
        imports.import_tables(AppContext(reference_directory), "default", tables)
    reference_plan = planner.create_plan(AppContext(reference_directory), "default", None, PlanOptions())

    space_cache.refresh_and_save()
    with space_cache.refresh_and_lock() as (session, cached_assessment):
        assessment = cached_assessment
        if assessment.facts.now != now:  # Nothing has changed, so the cache has kept an earlier assessment.
            assessment = session.assess_space(assessment.settings, now, source_failures=space_cache.source_failures)
        expected_fields_by_id = get_fields_by_id(reference_plan.assessment)
        actual_fields_by_id = get_fields_by_id(assessment)
    assert actual_fields_by_id.keys() == expected_fields_by_id.keys()
    for id_, expected_fields in expected_fields_by_id.items():
        assert actual_fields_by_id[id_] == approximate_floats(expected_fields)


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_incremental_updates_match_a_full_plan(
    document_tree, home_directory, write_rules, start_space_cache, seed, monkeypatch
):
    """A second state directory receives the same changes at the same times, through full scans and imports."""
    monkeypatch.setattr(watcher, "_DEBOUNCE_SECONDS", 0)
    # A full scan can neither follow a file that is both renamed and edited, nor wait for the end of a save. The
    # cache's ability to do so is tested in test_space_cache.py.
    monkeypatch.setattr(watcher.InotifyWatcher, "_follow_rename", lambda *_: None)
    monkeypatch.setattr(rename_detection, "_MAX_SAVE_SECONDS", 0)
    document_tree.configure_space(rules=[write_rules(*RULES)])
    reference_directory = shutil.copytree(home_directory / "state", home_directory / "reference")
    generator = ChangeGenerator(document_tree.root, seed)
    for _ in range(12):
        generator.create_file()

    space_cache = None
    for _ in range(25):
        now = time.time() + 0.01
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda frozen_time=now: frozen_time)
            space_cache = space_cache or start_space_cache()
            assert_cache_matches_full_plan(space_cache, reference_directory, generator.pending_batches, now)
        time.sleep(0.015)  # The next changes must be later than `now`.
        generator.pending_batches.clear()
        generator.make_random_changes()


def test_cached_buoyancy_follows_new_documents_and_days(document_tree, start_space_cache, monkeypatch):
    document_tree.configure_space()
    space_cache = start_space_cache()
    start_time = time.time()
    # Each letter is the id of a new document.
    for new_ids, elapsed_days in (("ab", 0), ("c", 0), ("defghijklmnopq", 0), ("r", 0), ("", 2)):
        now = start_time + elapsed_days * SECONDS_PER_DAY
        monkeypatch.setattr(time, "time", lambda frozen_time=now: frozen_time)
        events = [
            {"time": start_time - age_days * SECONDS_PER_DAY, "resource": id_, "action": "edit"}
            for id_ in new_ids
            for age_days in (3, 9)
        ]
        if events:
            space_cache.post_records(AppContext(), "events", json.dumps(events).encode())
        with space_cache.refresh_and_lock() as (_, cached_assessment):
            session = executor.open_read_session(AppContext(), "default")
            full_assessment = session.assess_space(cached_assessment.settings, cached_assessment.facts.now)
            assert cached_assessment["a"].buoyancy == pytest.approx(full_assessment["a"].buoyancy, abs=FLOAT_TOLERANCE)
