"""Runs git to list the tracked files of a work tree, read their history and detect uncommitted changes."""

import hashlib
import os
import re
import subprocess
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ebbtide.adapters.filesystem.noatime import open_noatime

MAX_COMMITS = 50_000
# Scanning a downloaded repository must neither run a program that its settings name nor fetch anything.
_CONFIG_OVERRIDES = (
    "core.fsmonitor=false",
    "log.showSignature=false",
    "protocol.allow=never",
    "log.showRoot=true",
    "log.follow=false",
)
_ENVIRONMENT_OVERRIDES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",  # the scanned directory may be a mount point below the repository
}
_COMMIT_MARKER = "\x01"
# The marker and the author's time, email and name, then the commit id and the parent ids, separated by NULs.
_LOG_FORMAT = "%x01%at%x00%aE%x00%aN%x00%H%x00%P"
_LOG_OPTIONS = ("-z", "--name-status", "--relative", "--no-ext-diff", "--no-textconv", "--no-color", "--ignore-missing")
_STATUSES_WITHOUT_EDIT = ("D", "R100")  # a deletion, and a rename with identical content
_SHA1_HEX_LENGTH = 40
_MAX_LFS_POINTER_BYTES = 1024
# One pointer in the output of `git cat-file --batch`.
_LFS_POINTER = re.compile(
    r"^(?P<blob>[0-9a-f]+) blob \d+\nversion https://git-lfs\.github\.com/spec/v1\n"
    r"oid sha256:(?P<digest>[0-9a-f]{64})\nsize (?P<size>\d+)$",
    re.MULTILINE,
)


class GitCommandError(Exception):
    """Git could not be started, or has exited with an error."""


class GitFileChange(NamedTuple):
    """One commit's change to one file."""

    row: int
    timestamp: float
    action: str
    author_email: str
    author_name: str


class GitFileRename(NamedTuple):
    """One commit's rename of one file."""

    row: int
    timestamp: float
    old_path: str


class _CommittedContent(NamedTuple):
    """The size and checksum that an unmodified file has."""

    size: int
    algorithm: str
    hash_prefix: bytes  # hashed before the file's bytes
    digest: str


class _Blob(NamedTuple):
    object_id: str
    size: int


def compute_state_checksum(directory: str, git_directory: str) -> int:
    """Return a number that changes with the index and HEAD of the work tree `directory`, without running git.

    Git updates either through a lock file in `git_directory`, or in its reftable, and so changes that directory.
    """
    fingerprints = []
    for path in (directory, git_directory, f"{git_directory}/index", f"{git_directory}/reftable"):
        with suppress(OSError):
            stat_result = os.stat(path)
            fingerprints.append((stat_result.st_ino, stat_result.st_size, stat_result.st_ctime_ns))
    return zlib.crc32(ascii(fingerprints).encode())


class GitWorkTree:
    """A work tree, or a directory inside one. All paths are absolute.

    The constructor and the methods raise `GitCommandError` if git fails.

    Attributes:
        head_commit_id: The id of HEAD, or "" in a repository without commits.
        state_checksum: The result of `compute_state_checksum` from before `tracked_paths` were listed.
    """

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self._path_prefix = directory.rstrip("/") + "/"
        output_lines = self._run_git("rev-parse", "--git-path", "index", "--revs-only", "HEAD").split("\n")
        self._index_path = os.path.join(directory, output_lines[0])
        self.head_commit_id = output_lines[1]
        self.git_directory = os.path.realpath(os.path.dirname(self._index_path))
        self.state_checksum = compute_state_checksum(directory, self.git_directory)
        self.tracked_paths = [self._path_prefix + name for name in self._list_records("ls-files", "-z")]

    def iter_file_changes(
        self, row_by_path: Mapping[str, int], after_commit_id: str | None
    ) -> Iterator[GitFileChange | GitFileRename]:
        """Yield the changes to the files in `row_by_path`, newest first, following each file back through renames.

        `after_commit_id` and its ancestors are omitted. So are the boundary commits of a shallow clone, which git
        shows as adding every file.
        """
        if not self.head_commit_id:
            return
        row_by_relative_path = {path[len(self._path_prefix) :]: row for path, row in row_by_path.items()}
        tokens = iter(self._read_log(after_commit_id).split("\0"))
        timestamp = 0.0
        author_email = ""
        author_name = ""
        is_boundary_commit = False
        for token in map(str.strip, tokens):
            if token.startswith(_COMMIT_MARKER):
                timestamp = float(token.removeprefix(_COMMIT_MARKER) or 0)
                author_email = next(tokens).lower()
                author_name = next(tokens)
                commit_id = next(tokens)
                parent_ids = next(tokens)
                is_boundary_commit = not parent_ids and self._has_parent(commit_id)
            elif token:
                # A status letter is followed by one path, or for a rename by the old and the new path.
                status = token
                is_rename = status[0] == "R"
                old_path = next(tokens)
                new_path = next(tokens) if is_rename else old_path
                row = row_by_relative_path.get(new_path)
                if row is None:
                    continue
                if is_rename:
                    row_by_relative_path[old_path] = row
                    yield GitFileRename(row, timestamp, self._path_prefix + old_path)
                if status not in _STATUSES_WITHOUT_EDIT and not is_boundary_commit:
                    action = "create" if status == "A" else "edit"
                    yield GitFileChange(row, timestamp, action, author_email or author_name, author_name)

    def has_uncommitted_changes(self, path: str, size: float, mtime: float, *, is_new: bool) -> bool:
        """Return whether the file `path` differs from its last commit, or cannot be read without updating its atime.

        The file is hashed here, because `git status` would run the repository's filters. A file that no scan has seen
        (`is_new`) is not read if it has the committed size and is older than git's index.
        """
        content = self._find_committed_content(path, int(size))
        if not content:
            return True
        if is_new and mtime < self._index_mtime:
            return False
        try:
            descriptor, is_noatime = open_noatime(path)
            with open(descriptor, "rb") as file:
                if not is_noatime:
                    return True
                hasher = hashlib.new(content.algorithm, content.hash_prefix)
                return hashlib.file_digest(file, lambda: hasher).hexdigest() != content.digest
        except OSError:
            return True

    def _run_git(self, *arguments: str, stdin: str = "") -> str:
        """Run git with `arguments` in the work tree, and return its standard output."""
        command = ["git", "-C", self.directory]
        for setting in _CONFIG_OVERRIDES:
            command += ["-c", setting]
        command += arguments
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
        }
        environment |= _ENVIRONMENT_OVERRIDES
        try:
            process = subprocess.run(command, capture_output=True, env=environment, input=stdin.encode(), check=False)
        except OSError as error:
            raise GitCommandError(f"cannot execute git: {error.strerror}") from None
        if process.returncode:
            first_line = os.fsdecode(process.stderr).partition("\n")[0]
            raise GitCommandError(first_line.removeprefix("fatal: "))
        return os.fsdecode(process.stdout)

    def _list_records(self, *arguments: str) -> list[str]:
        """Run git with `arguments`, and return the NUL-terminated records of its output."""
        return self._run_git(*arguments).split("\0")[:-1]

    def _read_log(self, after_commit_id: str | None) -> str:
        arguments = ["log", *_LOG_OPTIONS, f"-{MAX_COMMITS}", f"--format={_LOG_FORMAT}", self.head_commit_id]
        if after_commit_id:
            arguments.append(f"^{after_commit_id}")
        try:
            return self._run_git(*arguments, "--find-renames", "--", ".")
        except GitCommandError:
            # A partial clone lacks the old contents that a search for inexact renames compares.
            return self._run_git(*arguments, "--find-renames=100%", "--", ".")

    def _has_parent(self, commit_id: str) -> bool:
        """Return whether the commit object names a parent, which it does even if a shallow clone lacks that parent."""
        header_lines = self._run_git("cat-file", "commit", commit_id).split("\n")
        return header_lines[1].startswith("parent ")

    @cached_property
    def _blob_by_path(self) -> dict[str, _Blob]:
        """The blobs of the last commit."""
        if not self.head_commit_id:
            return {}
        blob_by_path = {}
        for record in self._list_records("ls-tree", "-r", "-l", "-z", self.head_commit_id):
            metadata, _, name = record.partition("\t")
            _mode, _type, object_id, size = metadata.split()
            if size.isdecimal():  # a submodule has no size
                blob_by_path[self._path_prefix + name] = _Blob(object_id, int(size))
        return blob_by_path

    @cached_property
    def _lfs_content_by_blob_id(self) -> dict[str, _CommittedContent]:
        """The content that each committed Git LFS pointer describes."""
        blob_ids = set()
        for name in self._list_records("ls-files", "-z", ":(attr:filter=lfs)"):
            blob = self._blob_by_path.get(self._path_prefix + name)
            if blob and blob.size <= _MAX_LFS_POINTER_BYTES:
                blob_ids.add(blob.object_id)
        if not blob_ids:
            return {}
        output = self._run_git("cat-file", "--batch", stdin="\n".join(blob_ids) + "\n")
        return {
            pointer["blob"]: _CommittedContent(int(pointer["size"]), "sha256", b"", pointer["digest"])
            for pointer in _LFS_POINTER.finditer(output)
        }

    def _find_committed_content(self, path: str, size: int) -> _CommittedContent | None:
        """Return the blob or the LFS object that was committed for `path`, if it has `size` bytes."""
        blob = self._blob_by_path.get(path)
        if blob is None:
            return None
        if blob.size == size:
            algorithm = "sha1" if len(blob.object_id) == _SHA1_HEX_LENGTH else "sha256"
            return _CommittedContent(size, algorithm, f"blob {size}\0".encode(), blob.object_id)
        if blob.size > _MAX_LFS_POINTER_BYTES:
            return None
        content = self._lfs_content_by_blob_id.get(blob.object_id)
        return content if content and content.size == size else None

    @cached_property
    def _index_mtime(self) -> float:
        return os.stat(self._index_path).st_mtime if os.path.exists(self._index_path) else 0
