"""A directory of documents with chosen ages, and the input files that tests plan it with."""

import hashlib
import json
import os
import time
from pathlib import Path

import pytest

from support.filesystem import SECONDS_PER_DAY, write_state_file


def read_digests(directory):
    """Return the SHA-256 of each file below `directory` by relative path, without updating access times."""
    digests = {}
    for path in Path(directory).rglob("*"):
        if path.is_file() and not path.is_symlink():
            with open(os.open(path, os.O_RDONLY | os.O_NOATIME), "rb") as file:
                digests[str(path.relative_to(directory))] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


class DocumentTree:
    """A source directory inside the scratch home directory. `tree / name` is the path of a file in it."""

    read_digests = staticmethod(read_digests)

    def __init__(self, root, cli, write_rules):
        self.root = root
        self.home_directory = root.parent
        self.cli = cli
        self.write_rules = write_rules

    def __truediv__(self, name):
        return self.root / name

    def create_file(self, name, age_days=0.0, content=None, size=None, access_age_days=None):
        """Create a file that was modified `age_days` ago, and read then or `access_age_days` ago.

        The default `content` is the name, so that no two files are duplicates. `size` pads the file sparsely.
        """
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            signature = b"MZ" if name.endswith(".exe") else b""
            content = signature + os.fsencode(name)
        path.write_bytes(content)
        if size:
            os.truncate(path, size)
        if access_age_days is None:
            access_age_days = age_days
        now = time.time()
        os.utime(path, (now - access_age_days * SECONDS_PER_DAY, now - age_days * SECONDS_PER_DAY))
        return path

    def keep_directories(self, *names):
        """Give each directory a new hidden file, so that its documents move one by one and not as a whole."""
        for name in names:
            self.create_file(f"{name}/.settings")

    def create_plan(self, *options, expect=0):
        """Run `plan` on the tree, and return the decision for each file by its relative path."""
        records = self.cli("plan", self.root, "--json", *options, expect=expect).records
        return {os.path.relpath(record["id"], self.root): record for record in records}

    def plan_actions(self, *options):
        """Run `plan` on the tree, and return the action for each file by its relative path."""
        return {name: record["action"] for name, record in self.create_plan(*options).items()}

    def list_trash_proposals(self):
        """Run `plan` on the tree, and return the sorted relative paths that it proposes for the Trash."""
        return sorted(name for name, action in self.plan_actions().items() if action == "trash")

    def plan_with_rules(self, *rules, **rule_set_keys):
        """Run `create_plan` under `rules`, each a (condition, effect) pair. An effect that is a string is an action."""
        rules = [(when, {"action": then} if isinstance(then, str) else then) for when, then in rules]
        return self.create_plan("--rules", self.write_rules(*rules, **rule_set_keys))

    def apply_plan(self, *options, expect=0):
        """Run `apply` with every step approved, the Trash included."""
        return self.cli("apply", "--yes", "--trash", *options, expect=expect)

    def explain_file(self, name):
        return self.cli("explain", self.root / name).stdout

    def get_status(self):
        return self.cli("status", "--json").records[0]

    def configure_space(self, **settings):
        """Write an ebbtide.yaml whose default space has the tree as its source, and `settings`."""
        space = {"sources": [str(self.root)], **settings}
        write_state_file("ebbtide.yaml", json.dumps({"spaces": {"default": space}}, default=str))

    def list_files(self):
        """Return the set of relative paths of the regular files, except those of `keep_directories`."""
        return {name for name in read_digests(self.root) if not name.endswith("/.settings")}

    def get_archive_path(self, name, archive_directory=None):
        """Return the path that the file `name` has once it is archived."""
        archive_directory = archive_directory or self.home_directory / "Ebbtide/Archive"
        return archive_directory / str(self.root / name).lstrip("/")

    def take_snapshot(self):
        """Return everything that an undo must restore: the metadata of each path, and the digest of each file."""
        metadata_by_path = {}
        for path in self.root.rglob("*"):
            stat = path.lstat()
            xattrs = {name: os.getxattr(path, name) for name in os.listxattr(path, follow_symlinks=False)}
            # Ebbtide itself reads directories and .hidden files, which changes their access times.
            atime = None if path.is_dir() or path.name == ".hidden" else stat.st_atime_ns
            metadata_by_path[str(path)] = (stat.st_mode, stat.st_uid, stat.st_mtime_ns, atime, xattrs)
        return metadata_by_path, read_digests(self.root)


@pytest.fixture
def document_tree(home_directory, cli, write_rules):
    """Return an empty `DocumentTree` at ~/tree."""
    root = home_directory / "tree"
    root.mkdir()
    return DocumentTree(root, cli, write_rules)


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes a string, or a list of records as JSON Lines, to a scratch file."""

    def write_content(name, content):
        text = content if isinstance(content, str) else "".join(json.dumps(record) + "\n" for record in content)
        path = tmp_path / name
        path.write_text(text, "utf-8")
        return path

    return write_content


@pytest.fixture
def write_rules(write_file):
    """Return a function that writes a rule set from (condition, effect) pairs. The rules are named r0, r1 and so on."""

    def write_rule_set(*rules, name="own", **rule_set_keys):
        specs = [{"name": f"r{index}", "when": when, "then": then} for index, (when, then) in enumerate(rules)]
        return write_file(f"{name}.yaml", json.dumps({"name": name, "rules": specs, **rule_set_keys}, indent=1))

    return write_rule_set
