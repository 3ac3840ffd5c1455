"""Provides test helpers that create and inspect files, and that run external programs."""

import io
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parents[2]
EBBTIDE_COMMAND = [sys.executable, "-m", "ebbtide.adapters.cli"]
SECONDS_PER_DAY = 86400  # seconds


def write_state_file(name, text):
    """Write a user-editable file, such as ebbtide.yaml, into the state directory."""
    state_directory = Path(os.environ["EBBTIDE_HOME"])
    state_directory.mkdir(exist_ok=True)
    (state_directory / name).write_text(text)


def find_traces(directory, text):
    """Return the paths under `directory` whose name or content contains `text`."""
    return [
        path
        for path in directory.rglob("*")
        if text in path.name or (path.is_file() and text.encode() in path.read_bytes())
    ]


def rename_and_edit(old_path, new_path):
    """Rename a file and append to it, which keeps its inode."""
    new_path.parent.mkdir(parents=True, exist_ok=True)
    old_path.rename(new_path)
    with new_path.open("ab") as file:
        file.write(b" and an edit")


def read_receipt(home_directory):
    """Return the parsed purge receipt, of which there must be exactly one."""
    [path] = (home_directory / "state/receipts").iterdir()
    return json.loads(path.read_bytes())


def corrupt_file(path):
    """Change the content of `path`, but not its size, access time or modification time."""
    stat_result = path.stat()
    path.write_bytes(path.read_bytes().swapcase())
    os.utime(path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))


def create_jpeg():
    """Return the bytes of a small JPEG image. Skip the test if Pillow is not installed."""
    image = pytest.importorskip("PIL.Image").new("RGB", (300, 200), "teal")
    buffer = io.BytesIO()
    image.save(buffer, "JPEG")
    return buffer.getvalue()


def run_git(directory, *arguments, age_days=0, author="Ann", input=None):
    """Run git in `directory`, with `author` as author and committer, and with a date that is `days` in the past."""
    environment = dict(os.environ)
    timestamp = int(time.time() - age_days * SECONDS_PER_DAY)
    for role in ("AUTHOR", "COMMITTER"):
        environment[f"GIT_{role}_NAME"] = author
        environment[f"GIT_{role}_EMAIL"] = f"{author}@example.org"
        environment[f"GIT_{role}_DATE"] = f"{timestamp} +0000"
    subprocess.run(["git", "-C", directory, *arguments], input=input, env=environment, check=True, capture_output=True)


def require_programs(*names):
    """Skip the test unless all of `names` are on the PATH."""
    if missing_names := [name for name in names if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing_names)}")


def run_program(*arguments, **options):
    """Run a program, assert that it succeeds, and return its standard output."""
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def set_age(path, age_days):
    """Set the access and modification times of `path` to `age_days` ago, without following a symlink."""
    timestamp = time.time() - age_days * SECONDS_PER_DAY
    os.utime(path, (timestamp, timestamp), follow_symlinks=False)


def run_in_mount_namespace(script, argument, **options):
    """Run a shell script in a private mount namespace, with `argument` as `$0`, and return the completed process.

    Other processes do not see the script's mounts. Skip the test if a namespace cannot be created.
    """
    # The shell turns a missing `unshare` into an exit status.
    probe = subprocess.run("unshare -rm true", shell=True, check=False)
    if probe.returncode != 0:
        pytest.skip("needs a mount namespace")
    return subprocess.run(["unshare", "-rm", "sh", "-c", script, argument], capture_output=True, text=True, **options)
