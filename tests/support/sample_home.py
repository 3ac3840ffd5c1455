"""Generates a home directory in which it is known what can go to the Trash, and what must stay where it is."""

import os
import random
import shutil
import tarfile
import zipfile
from pathlib import Path

from support.filesystem import run_git, set_age

CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n"
YEAR_DAYS = 365


def set_tree_age(root, age_days):
    """Set the access and modification times of `root` and of everything below it."""
    for path in (*root.rglob("*"), root):
        set_age(path, age_days)


def commit_directory(directory, age_days, *paths):
    """Make `directory` a git work tree with one commit of `paths`."""
    run_git(directory, "init", "-q", "--template=")
    run_git(directory, "add", "--force", *paths)
    run_git(directory, "commit", "-qm", "First version", age_days=age_days)


class SampleHome:
    """The files below `root`. Sizes are in kB, and all are allocated.

    Attributes:
        reclaimable_paths: The files and directories that a careful person would delete.
        fixed_paths: Those that must neither be trashed nor archived.
        unit_paths: The directories that may be archived, but only as a whole.
    """

    def __init__(self, root):
        self.root = Path(root)
        self.reclaimable_paths = []
        self.fixed_paths = []
        self.unit_paths = []
        self._rng = random.Random(25)
        self._create_documents()
        self._create_copies()
        self._create_downloads()
        self._create_idle_projects()
        self._create_needed_projects()
        self._create_caches()
        self._create_applications()

    def write_file(self, name, content, age_days=None):
        """Write `content`, which is bytes or a number of random kilobytes."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else self._rng.randbytes(content * 1000))
        if age_days is not None:
            set_age(path, age_days + self._rng.random() * 20)
        return path

    def _write_tree(self, name, contents_by_name, age_days):
        for file_name, content in contents_by_name.items():
            self.write_file(f"{name}/{file_name}", content, age_days)
        return self.root / name

    def _copy_file(self, source_name, name, age_days):
        with open(os.open(self.root / source_name, os.O_RDONLY | os.O_NOATIME), "rb") as file:
            return self.write_file(name, file.read(), age_days)

    def _create_documents(self):
        self.fixed_paths += [
            self._write_tree("Documents/Current", {"plan.odt": 20, "budget.ods": 10}, 2),
            self._write_tree("Pictures/Alps", {f"IMG_{1000 + index}.jpg": 60 for index in range(12)}, 500),
            self._write_tree("Hobbies/Geocaching/cache", {"logbook.odt": 30, "found.jpg": 80}, 300),
            self.write_file("Hobbies/Geocaching/next trip.odt", 10, 5),
        ]
        self._write_tree("Documents/Work", {f"study {letter}.odt": 90 for letter in "abcdefghijkl"}, 400)
        self.write_file("Videos/talk.mp4", 900, 300)
        course = self._write_tree(
            "Documents/Statistics course",
            {"week 1/slides.odp": 120, "week 1/exercise.r": 2, "week 2/slides.odp": 130, "essay.odt": 20, ".notes": 1},
            5 * YEAR_DAYS,
        )
        (course / "empty").mkdir()
        (course / "latest").symlink_to("week 2")
        self.unit_paths.append(course)

    def _create_copies(self):
        for letter in "abcdefghijkl":
            name = f"study {letter}.odt"
            self.reclaimable_paths.append(
                self._copy_file(f"Documents/Work/{name}", f"Old laptop backup/Work/{name}", 400)
            )
        self.fixed_paths.append(self.write_file("Old laptop backup/Work/only here.odt", 15, 400))
        self.reclaimable_paths.append(self._copy_file("Videos/talk.mp4", "Desktop/talk.mp4", 250))
        for index in range(12):
            name = f"IMG_{1000 + index}.jpg"
            self.reclaimable_paths.append(self._copy_file(f"Pictures/Alps/{name}", f"Pictures/Card import/{name}", 450))
        for index in (1, 5, 7):
            name = f"IMG_{1000 + index}.jpg"
            self.fixed_paths.append(self._copy_file(f"Pictures/Alps/{name}", f"Pictures/Calendar/{name}", 400))
        self.write_file("Documents/Paper/main.tex", b"\\includegraphics{figures/alps}", 300)
        self.fixed_paths.append(self._copy_file("Pictures/Alps/IMG_1002.jpg", "Documents/Paper/figures/alps.jpg", 300))
        # The shipped rules never trash a record, so this copy is a known miss.
        self.write_file("Documents/Home/Tenancy contract.odt", 100, 500)
        self.reclaimable_paths.append(
            self._copy_file("Documents/Home/Tenancy contract.odt", "Desktop/Tenancy contract.odt", 450)
        )

    def _create_downloads(self):
        self.reclaimable_paths += [
            self.write_file("Downloads/editor_1.2_amd64.deb", 700, 600),
            self.write_file("Downloads/film.mkv.part", 500, 200),
        ]
        self.fixed_paths.append(self.write_file("Downloads/viewer_3.0_amd64.deb", 300, 1))
        for name, suffix in (("survey", ".zip"), ("maps", ".tar.gz"), ("edited", ".zip")):
            directory = self._write_tree(f"Downloads/{name}", {"first.odt": 150, "more/second.odt": 150}, 300)
            path = directory.with_name(name + suffix)
            if suffix == ".zip":
                with zipfile.ZipFile(path, "w") as zip_file:
                    for member in directory.rglob("*"):
                        zip_file.write(member, member.relative_to(directory))
            else:
                with tarfile.open(path, "w:gz") as tar_file:
                    tar_file.add(directory, name)
            if name == "edited":
                self.write_file("Downloads/edited/first.odt", 150)
            set_tree_age(directory, 300)
            set_age(path, 320)
            (self.fixed_paths if name == "edited" else self.reclaimable_paths).append(path)
            self.fixed_paths.append(directory)

    def _create_project(self, name, sources, generated, age_days, tracked_names=None):
        """Create a work tree that tracks its `sources`, or else `tracked_names`."""
        directory = self._write_tree(f"Projects/{name}", sources | generated, age_days)
        commit_directory(directory, age_days, *(tracked_names or sources))
        set_tree_age(directory, age_days)
        return directory

    def _create_idle_projects(self):
        packages = {f"node_modules/package{index}/index.js": 40 for index in range(30)}
        site = self._create_project(
            "site", {"package.json": b"{}", "src/app.js": 2}, packages | {"dist/app.js": 200}, 400
        )
        crate = self._create_project(
            "crate",
            {"Cargo.toml": b"[package]", "src/main.rs": 2},
            {"target/CACHEDIR.TAG": CACHE_TAG, "target/debug/crate": 1500},
            4 * YEAR_DAYS,
        )
        tool = self._create_project(
            "tool",
            {"pyproject.toml": b"[project]", "tool.py": 2},
            {".venv/pyvenv.cfg": b"home = /usr", ".venv/lib/numpy.so": 900},
            250,
        )
        self.reclaimable_paths += [site / "node_modules", site / "dist", crate / "target", tool / ".venv"]
        self.fixed_paths += [site / "src", tool / "tool.py"]
        self.unit_paths.append(crate)

    def _create_needed_projects(self):
        manifest = {"package.json": b"{ }"}
        active = self._create_project("active", manifest | {"app.js": 2}, {"node_modules/a/index.js": 300}, 400)
        set_age(active / "app.js", 3)
        vendored = {"node_modules/patched/index.js": 200}
        script = self._create_project(
            "cron job", {"requirements.txt": b"x", "job.py": 1}, {"venv/pyvenv.cfg": b"home", "venv/lib/x.py": 200}, 500
        )
        os.utime(script / "venv/lib/x.py", (os.stat(self.root).st_ctime, (script / "job.py").stat().st_mtime))
        self.fixed_paths += [
            active,
            script,
            self._create_project("vendored", manifest, vendored, 400, tracked_names=[*manifest, *vendored]),
            self._write_tree("Projects/no manifest", {"index.js": 1, "node_modules/a/index.js": 200}, 400),
            self._write_tree("Projects/release", manifest | {"dist/library.js": 200}, 400),
            self._write_tree("Hobbies/Archery/target", {"scores.ods": 40, "photo.jpg": 90}, 400),
        ]

    def _create_caches(self):
        self.reclaimable_paths += [
            self._write_tree(".cache/pip", {"http/a": 400, "http/b": 400}, 300),
            self._write_tree(".npm/_cacache", {"content/a": 500}, 400),
            self._write_tree("Videos/Render previews", {"CACHEDIR.TAG": CACHE_TAG, "0001.bin": 300}, 200),
        ]
        self.fixed_paths += [
            self._write_tree(".cache/browser", {"entries/a": 300}, 0),
            self._write_tree(".config/editor", {"settings.json": 5}, 900),
            self._write_tree("Videos/Falsely tagged", {"CACHEDIR.TAG": b"no signature", "clip.bin": 100}, 200),
        ]

    def _create_applications(self):
        machine = {"Old.vbox": b"<VirtualBox/>", "Old.vdi": 2000, "Logs/VBox.log": 5}
        game = {"game.x86_64": 200, "UnityPlayer.so": 100, **{f"Data/level{index}.assets": 5 for index in range(40)}}
        self.unit_paths += [
            self._write_tree("VirtualBox VMs/Old", machine, 8 * YEAR_DAYS),
            self._write_tree("Games/Finished", game, 6 * YEAR_DAYS),
        ]
        played_game = self._write_tree("Games/Played", game, 6 * YEAR_DAYS)
        shutil.copy(played_game / "game.x86_64", played_game / "Data/spare.x86_64")
        set_tree_age(played_game, 6 * YEAR_DAYS)
        for path in played_game.rglob("*.assets"):  # a program reads these in one burst
            os.utime(path, (os.stat(self.root).st_ctime - 3 * 86400, path.stat().st_mtime))
        self.fixed_paths += [
            played_game,
            self._write_tree("VirtualBox VMs/Daily", {"Daily.vbox": 1, "Daily.vdi": 500}, 0),
        ]
