"""Tests that random sequences of user actions and commands lose no content and move no held file."""

import hashlib
import itertools
import os
import random
import shutil

import pytest
from support.filesystem import rename_and_edit

SEED_COUNT = int(os.environ.get("SEEDS", "12"))
INITIAL_WRITE_COUNT = 6
RANDOM_OPERATION_COUNT = 35
RULES_PER_PLAN = 3
EDIT_ON_RENAME_PROBABILITY = 0.5
RECONSIDER_PROBABILITY = 0.7

FILE_NAMES = [f"{directory}{name}" for directory in ("", "sub/") for name in ("a.txt", "b.txt", "c.jpg", "c.xmp")]
STEM_PATTERNS = ["a", "b", "c", "?"]
RULE_EFFECTS = ["archive", "trash", "condense", {"copies": 1}, {"visibility": "hide", "category": "gold"}]


class UserSimulator:
    """Performs random operations on a document tree, and tracks what must survive them.

    Attributes:
        expected_digests: The digests of the contents that the user has not overwritten or purged.
        held_names: The current names of the files that are on hold.
    """

    def __init__(self, document_tree, seed, other_disk):
        self.document_tree = document_tree
        self.cli = document_tree.cli
        self.rng = random.Random(seed)
        self.content_numbers = itertools.count()
        self.content_directories = (
            document_tree.root,
            document_tree.home_directory / "Ebbtide/Archive",
            document_tree.home_directory / ".local/share/Trash",
            other_disk,
        )
        self.expected_digests = set()
        self.held_names = set()

    def generate_operations(self):
        """Return the methods to call in order: some initial writes, a plan, and then a weighted random sample."""
        weights_by_operation = {
            self.write_file: 4,
            self.rename_file: 3,
            self.add_hold: 1,
            self.purge_file: 1,
            self.create_plan: 1,
            self.apply_plan: 1,
            self.plan_and_apply: 4,
            self.undo_run: 1,
            self.restore_path: 1,
            self.run_commands_while_offline: 1,
        }
        random_operations = self.rng.choices(
            list(weights_by_operation), weights=list(weights_by_operation.values()), k=RANDOM_OPERATION_COUNT
        )
        initial_writes = [self.write_file] * INITIAL_WRITE_COUNT
        return [*initial_writes, self.create_plan, *random_operations]

    def read_digest(self, name):
        """Return the digest of the file `name`, or None if it is not in the tree."""
        return self.document_tree.read_digests(self.document_tree.root).get(name)

    def collect_digests(self, directories):
        """Return the set of digests of all files below `directories`."""
        return {digest for directory in directories for digest in self.document_tree.read_digests(directory).values()}

    def choose_name(self, *, is_present):
        """Return one of `FILE_NAMES` that is in the tree, or that is not if `is_present` is false, or else None."""
        present_names = self.document_tree.list_files()
        candidate_names = [name for name in FILE_NAMES if (name in present_names) == is_present]
        return self.rng.choice(candidate_names or [None])

    def write_file(self):
        """Overwrite or create a file. A new file may have the name of one that is archived or trashed."""
        name = self.rng.choice(FILE_NAMES)
        content = b"content %d" % next(self.content_numbers)
        self.expected_digests.discard(self.read_digest(name))
        self.document_tree.create_file(name, age_days=self.rng.uniform(100, 900), content=content)
        self.expected_digests.add(hashlib.sha256(content).hexdigest())

    def rename_file(self):
        """Rename a file to an unused name, with or without an edit."""
        old_name = self.choose_name(is_present=True)
        if old_name is None:
            return
        new_name = self.choose_name(is_present=False)
        if new_name is None:
            return

        if self.rng.random() < EDIT_ON_RENAME_PROBABILITY:
            self.expected_digests.discard(self.read_digest(old_name))
            rename_and_edit(self.document_tree / old_name, self.document_tree / new_name)
            self.expected_digests.add(self.read_digest(new_name))
        else:
            (self.document_tree / old_name).rename(self.document_tree / new_name)
        if old_name in self.held_names:
            self.held_names.remove(old_name)
            self.held_names.add(new_name)

    def add_hold(self):
        if name := self.choose_name(is_present=True):
            self.cli("hold", "add", self.document_tree / name)
            self.held_names.add(name)

    def purge_file(self):
        """Try to purge a file. That must fail if the file is held, and may fail otherwise."""
        name = self.choose_name(is_present=True)
        if name is None:
            return
        digest = self.read_digest(name)
        expected_exit_status = 1 if name in self.held_names else None
        self.cli("purge", "--yes", self.document_tree / name, expect=expected_exit_status)
        if name not in self.document_tree.list_files():
            self.expected_digests.discard(digest)

    def create_plan(self):
        if self.rng.random() < RECONSIDER_PROBABILITY:
            self.cli("apply", "--reconsider")
        stem_patterns = self.rng.choices(STEM_PATTERNS, k=RULES_PER_PLAN)
        rules = [(f'name like "{pattern}.*"', self.rng.choice(RULE_EFFECTS)) for pattern in stem_patterns]
        self.document_tree.plan_with_rules(*rules)

    def apply_plan(self):
        assert self.document_tree.apply_plan(expect=None).exit_status in (0, 1)

    def plan_and_apply(self):
        self.create_plan()
        self.apply_plan()

    def undo_run(self):
        self.cli("undo", expect=None)

    def restore_path(self):
        name = self.rng.choice([*FILE_NAMES, "sub"])
        self.cli("restore", self.document_tree / name, expect=None)

    def run_commands_while_offline(self):
        """Simulate an unmounted source, and assert that no command writes into its mount point."""
        root = self.document_tree.root
        unplugged_root = root.with_name("unplugged")
        leftover_names = self.rng.choice([set(), {"leftover"}])
        root.rename(unplugged_root)
        root.mkdir()
        for name in leftover_names:
            self.document_tree.create_file(name)

        self.cli("plan", expect=1)
        for run_command in self.rng.sample([self.apply_plan, self.undo_run, self.restore_path], k=2):
            run_command()
        assert self.document_tree.list_files() == leftover_names

        shutil.rmtree(root)
        unplugged_root.rename(root)

    def assert_invariants(self):
        """Assert that all expected content is in the tree, an archive or the Trash, and that no held file has moved."""
        assert self.expected_digests <= self.collect_digests(self.content_directories)
        assert self.held_names <= self.document_tree.list_files()


def restore_all_moved_files(document_tree, output_directory):
    """Restore into numbered subdirectories of `output_directory` until nothing is archived or trashed.

    Several moved documents can have the same original path, and each `restore` returns only one of them.
    """
    for index in itertools.count():
        result = document_tree.cli("restore", document_tree.root, "--to", output_directory / str(index), expect=None)
        if result.exit_status != 0:
            return
        status = document_tree.get_status()
        if status["archived"] == 0 and status["trashed"] == 0:
            return


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_no_sequence_of_operations_loses_content(document_tree, cli, home_directory, other_disk, seed):
    settings = {"desktop": ["hide", "tag"]}
    is_cross_device = seed % 2 == 1
    if is_cross_device:
        settings["archive"] = other_disk
    document_tree.configure_space(**settings)
    # No rule matches this file, so the source is never empty, which would make it count as offline.
    document_tree.create_file("sub/permanent")

    simulator = UserSimulator(document_tree, seed, other_disk)
    for run_operation in simulator.generate_operations():
        print(run_operation.__name__)  # pytest shows this output if the test fails
        run_operation()
        simulator.assert_invariants()

    cli("verify")
    output_directory = home_directory / "restored"
    restore_all_moved_files(document_tree, output_directory)
    assert simulator.expected_digests <= simulator.collect_digests([document_tree.root, output_directory])
