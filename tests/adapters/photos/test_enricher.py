"""Tests how the results of photo analysis affect plans, purges and the daemon."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support.daemon_process import wait_until
from support.filesystem import write_state_file

from ebbtide.adapters.photos import enricher

OLD_TIMESTAMP = 1.4e9  # May 2014


def backdate_files(paths):
    """Set old access and modification times. They vary with the file size, so that they are not all equal."""
    for path in paths:
        timestamp = OLD_TIMESTAMP + path.stat().st_size
        os.utime(path, (timestamp, timestamp))


def collect_values(plan, key):
    """Return the set of values that `key` has in the decisions of `plan`."""
    return {decision[key] for decision in plan.values()}


@pytest.mark.parametrize("scenario", ["desktop", "photos", "professional"])
def test_selected_photos_become_gold_after_analysis(library, document_tree, cli, scenario):
    document_tree.configure_space(scenario=scenario)
    photo_names = {path.name for path in library.create_photos(10, "trip")}
    (library / "trip/cut.jpg").write_bytes(library.encode_jpeg(seed=3)[:3000])

    # Planning does not wait for the analysis.
    result = cli("plan", document_tree.root)
    assert "Analysis is pending for 11 photos" in result.stdout + result.stderr
    plan_before = document_tree.create_plan()
    assert collect_values(plan_before, "category") == {"silver"}

    assert cli("photos", "analyse", "--json").records == [{"analysed": 10, "skipped": 1}]
    plan_after = document_tree.create_plan()
    selected_names = library.select_names(directory="trip")
    preserved_paths = {path for path, decision in plan_after.items() if decision["copies"] == 2}
    assert preserved_paths == {f"trip/{name}" for name in selected_names}
    assert collect_values(plan_after, "category") == {"gold", "silver"}
    assert plan_after["trip/cut.jpg"]["preservation_value"] == plan_before["trip/cut.jpg"]["preservation_value"]
    result = cli("plan")
    assert "pending" not in result.stdout + result.stderr

    # The results survive a rename of the album.
    (library / "trip").rename(library / "holiday")
    renamed_plan = document_tree.create_plan()
    assert {renamed_plan[f"holiday/{name}"]["category"] for name in selected_names} == {"gold"}
    selected_path = f"holiday/{min(selected_names)}"
    assert "among the best of its album" in document_tree.explain_file(selected_path)

    # A new sidecar and new content take effect without another analysis.
    unselected_path = f"holiday/{min(photo_names - selected_names)}"
    (library / f"{unselected_path}.json").write_text('{"favorited": true}')
    assert document_tree.create_plan()[unselected_path]["category"] == "gold"
    library.create_photo(selected_path, seed=77)
    assert document_tree.create_plan()[selected_path]["category"] == "silver"


def test_rules_can_use_custom_concepts(library, document_tree):
    from PIL import Image

    library.create_photo("drawn.jpg", seed=1, offset_seconds=0)
    library.save_image("green.png", Image.new("RGB", (300, 300), "green"))
    write_state_file("concepts.yaml", "concepts: {Greenness: a plain green colour}")
    library.run_select()

    plan = document_tree.plan_with_rules(
        ('"greenness" in concepts and faces == 0', {"copies": 3}),
        ("created < 2020-06-02", {"copies": 1}),
    )
    assert plan["green.png"]["copies"] == 3
    assert plan["drawn.jpg"]["copies"] == 1


def test_condensing_is_opt_in_and_keeps_favourites(library, document_tree, cli, write_file):
    from PIL import ExifTags

    photo_paths = library.create_photos(9, "trip")
    rating_tags = {ExifTags.Base.Rating: 4}
    photo_paths.append(library.create_photo("trip/starred.jpg", seed=9, offset_seconds=-9000, exif_tags=rating_tags))
    sidecar_paths = [
        document_tree.create_file(f"{path}.json", content=b'{"title": "%d"}' % index)
        for index, path in enumerate(photo_paths)
    ]
    backdate_files(photo_paths + sidecar_paths)
    assert collect_values(document_tree.create_plan(), "action") == {"keep"}

    # Condensing requires both the setting and an analysis.
    rules_path = write_file("custom.yaml", "{name: custom, override: {condense_albums: true, album_from: 5}}")
    document_tree.configure_space(rules=[rules_path])
    assert collect_values(document_tree.create_plan(), "action") == {"keep"}
    cli("photos", "analyse")
    condensed_photos = [
        name for name, action in document_tree.plan_actions().items() if action == "condense" and name.endswith(".jpg")
    ]
    assert len(condensed_photos) >= 7
    assert "trip/starred.jpg" not in condensed_photos

    document_tree.apply_plan("--up-to", "100%")
    remaining_files = document_tree.list_files()
    remaining_photos = {name for name in remaining_files if name.endswith(".jpg")}
    assert "trip/starred.jpg" in remaining_photos
    assert len(remaining_photos) == 4
    assert {f"{name}.json" for name in remaining_photos} <= remaining_files

    # The remaining photos are not condensed again.
    cli("photos", "analyse")
    categories = [decision["category"] for decision in document_tree.create_plan().values()]
    assert categories.count("gold") == 2
    document_tree.apply_plan("--up-to", "100%")
    assert document_tree.list_files() == remaining_files


def test_sidecar_rating_applies_without_analysis(document_tree):
    names = ("a.jpg", "a.cr2", "b.jpg")
    for name in names:
        document_tree.create_file(name, age_days=900)
    sidecar_path = document_tree.create_file("a.xmp", age_days=900, content=b"<xmp:Rating>5</xmp:Rating>")
    plan = document_tree.create_plan()
    assert [plan[name]["category"] for name in names] == ["gold", "gold", "silver"]

    sidecar_path.write_text("<xmp:Rating>2</xmp:Rating>")
    assert document_tree.create_plan()["a.jpg"]["category"] == "silver"


@pytest.mark.parametrize(
    "rating_bytes",
    [b'<x xmp:Rating="5"/>', b"FG\3\0\1\0\0\0\4\0\0\0", b"GF\0\3\0\0\0\1\0\5\0\0"],
    ids=["xmp", "exif-little-endian", "exif-big-endian"],
)
def test_embedded_rating_prevents_move_without_analysis(document_tree, rating_bytes):
    document_tree.create_file("Screenshot 1.jpg", age_days=3000, content=b"head" + rating_bytes + bytes(99))
    document_tree.create_file("Screenshot 2.jpg", age_days=3001, content=b"none")
    assert document_tree.plan_actions() == {"Screenshot 1.jpg": "keep", "Screenshot 2.jpg": "archive"}
    document_tree.apply_plan("--up-to", "100%")
    assert "Screenshot 1.jpg" in document_tree.list_files()


def test_plan_does_not_require_photos_extra(library, document_tree, cli, monkeypatch):
    library.create_photos(5)
    library.run_select()
    script = "import sys; from ebbtide.adapters.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, "plan", document_tree.root], text=True)
    output_tokens = set(output.split())
    assert "gold" in output_tokens
    assert output_tokens.isdisjoint({"PIL", "cv2", "onnxruntime", "sklearn", "scipy"})

    library.create_photos(1, first_seed=5)
    monkeypatch.setattr(enricher, "is_installed", lambda: False)
    result = cli("plan")
    assert "1 photo; the analysis needs the extra" in result.stdout + result.stderr
    assert "pip install '.[photos]'" in cli("photos", "select", document_tree.root, expect=1).stderr


def test_purge_erases_cached_features(library, document_tree, cli, write_file, home_directory, set_prompt_answers):
    photo_paths = library.create_photos(6)
    cli("photos", "learn", document_tree.root, "--picks", write_file("picks.txt", "0.jpg\n1.jpg"))
    document_tree.create_plan()
    set_prompt_answers("yes")
    cli("purge", photo_paths[0], "--reason", "asked")

    expected_row_counts = {"features": 5, "files": 5, "verdicts": 5, "derived": 0}
    with closing(sqlite3.connect(home_directory / "state/photos.db")) as connection:
        for table_name, expected_row_count in expected_row_counts.items():
            assert connection.execute(f"SELECT count(*) FROM {table_name}").fetchone() == (expected_row_count,)
    assert len(library.run_select()) == 5


def test_daemon_analyses_new_albums(library, document_tree, daemon):
    def count_gold_documents():
        return len(daemon.get("documents", category="gold"))

    library.create_photos(5, "one")
    document_tree.configure_space()
    daemon.start()
    wait_until(lambda: count_gold_documents() == 1, 60)

    library.create_photos(5, "two", first_seed=5)
    wait_until(lambda: count_gold_documents() == 2, 60)
    assert daemon.list_job_runs("analyse")[0]["note"] == "Analysed 5 photos"
    assert daemon.stop() == 0
