"""Creates a fixture with a store, an archive and a vault, which every later version must be able to open.

These contain absolute paths, so a fixture is created and opened in one fixed directory. The image model must already
be in the user's cache.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from PIL import Image

# test_formats.py and the existing fixtures depend on this path and on the names of the files in it.
FIXTURE_DIRECTORY = Path("/tmp/ebbtide-formats")
PACKAGE_DIRECTORY = FIXTURE_DIRECTORY / "lib"
SECONDS_PER_DAY = 86400

DOCUMENT_AGE_DAYS = {"contract.txt": 40, "old/notes.txt": 900, "old/grüße.txt": 900, "held.txt": 10, "setup.exe": 900}
TWEET = {"id_str": "1", "created_at": "Thu Apr 23 15:56:28 +0000 2015", "full_text": "hello", "favorite_count": "3"}
INPUT_FILES = {
    "own.yaml": "name: own\nrules:\n  - {name: notes, when: path like '*/old/*', then: {action: archive}}\n",
    "events.csv": "time,resource,action,actor\n2020-01-01,page,create,ann\n2021-01-01,page,view,bo\n",
    "tweets.js": json.dumps([TWEET]),
    "rated.csv": "id,rating\n1,4\n",
}
# The output of these commands is saved, and later versions must reproduce it.
RECORDED_COMMANDS = [
    ["history"],
    ["hold", "list"],
    ["label"],
    ["audit"],
    ["users", "list"],
    ["rules", "history", "own"],
    ["posts", "summary"],
]


def run_ebbtide(*arguments):
    """Run the version in `PACKAGE_DIRECTORY` with `--json`, and return the records that it prints."""
    environment = {
        "HOME": str(FIXTURE_DIRECTORY),
        "EBBTIDE_HOME": str(FIXTURE_DIRECTORY / "state"),
        "PYTHONPATH": str(PACKAGE_DIRECTORY),
        "USER": "owner",
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")),  # has the image model
    }
    command = [sys.executable, "-m", "ebbtide.adapters.cli", *arguments, "--json"]
    output = subprocess.check_output(command, env=environment, cwd=FIXTURE_DIRECTORY)
    return [json.loads(line) for line in output.splitlines()]


def learn_photo_picks():
    album_directory = FIXTURE_DIRECTORY / "album"
    album_directory.mkdir()
    for colour in ("red", "green", "blue"):
        Image.new("RGB", (320, 240), colour).save(album_directory / f"{colour}.jpg")
    (FIXTURE_DIRECTORY / "picks.txt").write_text("green.jpg\n")
    run_ebbtide("photos", "learn", "album", "--picks", "picks.txt")


def write_input_files():
    for relative_path, age_days in DOCUMENT_AGE_DAYS.items():
        path = FIXTURE_DIRECTORY / "desk" / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(relative_path)
        timestamp = time.time() - age_days * SECONDS_PER_DAY
        os.utime(path, (timestamp, timestamp))
    for file_name, content in INPUT_FILES.items():
        (FIXTURE_DIRECTORY / file_name).write_text(content)


def populate_store():
    """Run commands that write to the store, the archive, the vault and the Trash."""
    learn_photo_picks()
    write_input_files()
    run_ebbtide("rules", "add", "own.yaml", "--force")
    run_ebbtide("import", "events.csv")
    run_ebbtide("users", "add", "ann")
    run_ebbtide("sources", "add", "posts", "tweets.js")
    run_ebbtide("posts", "rate", "rated.csv")
    run_ebbtide("plan", "desk")
    run_ebbtide("label", "desk/contract.txt", "gold")
    run_ebbtide("hold", "add", "desk/held.txt", "--reason", "audit")
    run_ebbtide("plan")
    run_ebbtide("apply", "--yes", "--trash")


def filter_tar_member(member):
    """Exclude the installed package, and remove the owner from every other member."""
    if "/lib" in f"/{member.name}":
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", help="the version of Ebbtide that writes the fixture")
    parser.add_argument("schema_revision", help="its schema revision, such as 0005, which names the fixture")
    arguments = parser.parse_args()

    shutil.rmtree(FIXTURE_DIRECTORY, ignore_errors=True)
    pip_arguments = ["install", "--quiet", "--no-deps", "--target", PACKAGE_DIRECTORY, arguments.wheel]
    subprocess.run([sys.executable, "-m", "pip", *pip_arguments], check=True)
    populate_store()
    recorded_outputs = [[command, run_ebbtide(*command)] for command in RECORDED_COMMANDS]
    (FIXTURE_DIRECTORY / "answers.json").write_text(json.dumps(recorded_outputs))

    fixture_path = Path(__file__).with_name(f"{arguments.schema_revision}.tar.xz")
    with tarfile.open(fixture_path, "x:xz") as tar_file:
        tar_file.add(FIXTURE_DIRECTORY, arcname=".", filter=filter_tar_member)
    shutil.rmtree(FIXTURE_DIRECTORY)


if __name__ == "__main__":
    main()
