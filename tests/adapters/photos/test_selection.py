"""Tests photo features, selection methods, preference learning, evaluation and exports."""

import json
import os
import weakref
from itertools import pairwise
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from ebbtide.adapters.cli.commands.photos import PHOTO_METHODS
from ebbtide.engine.space.columns import compute_sigmoid

EVENT_GAP_SECONDS = 9000  # long enough to separate two photos into different events
RECEIPT_TEXT = """\
CORNER MARKET

Milk 1L        1.19
Bread           2.49
Eggs x6       2.10

TOTAL        5.78
CASH        10.00

Thank you"""


def draw_receipt():
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (400, 640), "#f4f2ea")
    ImageDraw.Draw(image).text((50, 40), RECEIPT_TEXT, fill="black", font=ImageFont.load_default(30), spacing=20)
    return image


def create_album_with_rectangle_picks(library, directory, first_seed, count=12):
    """Create an album in which every fourth photo shows rectangles. List those in picks.txt, and return their names."""
    picked_names = set()
    for seed in range(first_seed, first_seed + count):
        is_picked = seed % 4 == 0
        image = library.draw_scene(seed, shape="rectangle" if is_picked else "ellipse")
        library.save_image(f"{directory}/{seed}.jpg", image, offset_seconds=EVENT_GAP_SECONDS * seed)
        if is_picked:
            picked_names.add(f"{seed}.jpg")
    (library / directory / "picks.txt").write_text("\n".join(picked_names))
    return picked_names


def compute_reference_confidence(times, is_cluster_start):
    """Return the clustering confidence, computed directly from the full similarity matrix."""
    similarities = np.exp(-np.abs(times[:, None] - times))
    boundaries = np.flatnonzero(is_cluster_start)[1:]
    clusters = np.split(np.arange(len(times)), boundaries)
    confidence = 0
    for cluster in clusters:
        size = len(cluster)
        off_diagonal_sum = similarities[np.ix_(cluster, cluster)].sum() - size
        confidence += off_diagonal_sum / max(size**2 - size, 1)
    for cluster, next_cluster in pairwise(clusters):
        confidence -= similarities[np.ix_(cluster, next_cluster)].mean()
    return confidence


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize("seed", range(5))
def test_clustering_finds_events_at_any_time_scale(seed):
    from ebbtide.adapters.photos import clustering

    rng = np.random.default_rng(seed)
    event_sizes = rng.integers(5, 30, size=6)
    event_start_times = 1.6e9 + np.cumsum([0, 7200, 86400, 9000, 3e7, 5e5])
    times_by_event = [
        start_time + np.sort(rng.uniform(0, 900, size))
        for start_time, size in zip(event_start_times, event_sizes, strict=True)
    ]
    times = np.concatenate(times_by_event)
    cluster_ids = clustering.cluster_photos(times, np.zeros((len(times), 2)))
    assert np.bincount(cluster_ids).tolist() == event_sizes.tolist()

    scaled_times = (times - times[0]) / 1800
    is_cluster_start = np.append(True, rng.random(len(times) - 1) < 0.2)
    expected_confidence = compute_reference_confidence(scaled_times, is_cluster_start)
    confidence = clustering._compute_confidence(scaled_times, is_cluster_start)
    assert confidence == pytest.approx(expected_confidence, abs=1e-6)


def test_each_defect_changes_its_quality_metric(library):
    from PIL import Image, ImageEnhance, ImageFilter

    scene = library.draw_scene(3)
    noise = np.random.default_rng(0).normal(0, 25, (360, 480, 1))
    noisy_pixels = np.clip(np.asarray(scene) + noise, 0, 255).astype(np.uint8)
    library.save_image("original.png", scene)
    library.save_image("blur.png", scene.filter(ImageFilter.GaussianBlur(4)))
    library.save_image("contrast.png", ImageEnhance.Contrast(scene).enhance(0.15))
    library.save_image("darkness.png", ImageEnhance.Brightness(scene).enhance(0.15))
    library.save_image("noise.png", Image.fromarray(noisy_pixels))

    records = library.run_select()
    original = records.pop("original.png")
    for metric in ("blur", "darkness", "noise"):
        assert records[f"{metric}.png"][metric] - original[metric] > 0.2
    assert original["contrast"] - records["contrast.png"]["contrast"] > 0.2
    for degraded in records.values():
        assert degraded["quality"] < original["quality"]


@pytest.mark.usefixtures("library")
def test_face_features_use_a_three_by_three_grid():
    from ebbtide.adapters.photos.image_features import compute_face_features

    face_boxes = np.array([[0, 0, 0.1, 0.2], [0.1, 0, 0.1, 0.1], [0.8, 0.4, 0.2, 0.2]])
    expected_cell_counts = [2, 0, 0, 0, 0, 1, 0, 0, 0]
    expected_cell_areas = [0.03, 0, 0, 0, 0, 0.04, 0, 0, 0]
    expected_features = [*expected_cell_counts, *expected_cell_areas, len(face_boxes)]
    assert compute_face_features(face_boxes) == pytest.approx(expected_features)


def test_all_methods_handle_favourites_bursts_and_junk(library):
    from PIL import ExifTags, Image

    from ebbtide.adapters.photos.selection_methods import SELECTION_METHODS

    assert tuple(SELECTION_METHODS) == PHOTO_METHODS
    library.create_photos(5, first_seed=2)
    for index in range(12):
        image = library.draw_scene(8, shift_pixels=2 * index)
        library.save_image(f"burst{index}.jpg", image, offset_seconds=90_000 + index)
    blurred_image = library.draw_scene(7).resize((24, 18)).resize((480, 360))
    library.save_image("favourite.jpg", blurred_image, offset_seconds=-5000, exif_tags={ExifTags.Base.Rating: 5})
    library.save_image("receipt.jpg", draw_receipt(), offset_seconds=-9000)
    library.save_image("black.jpg", Image.new("RGB", (480, 360), (4, 3, 3)), offset_seconds=-20_000)
    junk_names = {"receipt.jpg", "black.jpg"}

    for method in SELECTION_METHODS:
        selected_names = library.select_names("--method", method, "--top", "7")
        assert len(selected_names) == 7, method
        assert len([name for name in selected_names if "burst" in name]) == 1, method
        assert library.select_names("--method", method, "--top", "1") == {"favourite.jpg"}, method
        assert library.select_names("--method", method, "--top", "90%").isdisjoint(junk_names), method

    records = library.run_select()
    assert "receipt" in records["receipt.jpg"]["concepts"]
    names_by_importance = sorted(records, key=lambda name: records[name]["importance"])
    assert set(names_by_importance[:2]) == junk_names


def select_from_three_clusters(method, selection_count):
    """Run `method` on rows 0-11 (low scores), 12-15 (high scores, predicted to have no pick) and 16-19 (medium)."""
    from ebbtide.adapters.photos.selection_methods import SELECTION_METHODS, SelectionContext

    context = SelectionContext(
        album=SimpleNamespace(cluster_ids=np.repeat([0, 1, 2], [12, 4, 4])),
        preference_model=SimpleNamespace(predict_picked_cluster_mask=lambda _album: np.array([True, False, True])),
        scores=np.concatenate([np.linspace(0.2, 0.1, 12), np.linspace(0.9, 0.8, 4), np.linspace(0.5, 0.4, 4)]),
        candidate_rows=np.arange(20),
        selection_count=selection_count,
    )
    return SELECTION_METHODS[method].select_rows(context).tolist()


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize(
    ("method", "selection_count", "expected_rows"),
    [
        ("expo", 4, [12, 13, 14, 15]),
        ("f-expo", 4, [16, 17, 18, 19]),
        ("basic", 4, [0, 12, 16, 1]),
        ("greedy", 4, [12, 16, 0, 13]),
        ("filtered", 3, [0, 16, 1]),
        ("filtered+greedy", 3, [16, 0, 17]),
    ],
)
def test_method_cluster_coverage(method, selection_count, expected_rows):
    assert select_from_three_clusters(method, selection_count) == expected_rows


@pytest.mark.usefixtures("library")
def test_mixed_method_covers_clusters_proportionally():
    assert sorted(select_from_three_clusters("mixed", selection_count=5)) == [0, 1, 2, 12, 16]


@pytest.mark.usefixtures("library")
def test_summary_weights_trade_interest_for_coverage():
    from ebbtide.adapters.photos.selection_methods import _optimise_summary

    concept_masks = np.eye(3, dtype=bool)[[0, 0, 0, 1, 1, 2]]
    interest_scores = np.array([1, 0.9, 0.8, 0.5, 0.4, 0.1])
    interest_only_weights = (1, 0, 0)
    equal_weights = (1 / 3, 1 / 3, 1 / 3)
    assert _optimise_summary(interest_scores, concept_masks, 3, interest_only_weights).tolist() == [0, 1, 2]
    assert _optimise_summary(interest_scores, concept_masks, 3, equal_weights).tolist() == [0, 3, 5]


def test_preferences_are_learnt_and_unlearnt_per_user(library, cli, write_file, home_directory):
    training_picks = create_album_with_rectangle_picks(library, "old", first_seed=0, count=28)
    expected_picks = create_album_with_rectangle_picks(library, "new", first_seed=100)
    untrained_records = library.run_select("--top", "3", directory="new")

    for _ in range(2):  # Learning from the same picks again changes nothing.
        result = cli("photos", "learn", library / "old", "--picks", library / "old/picks.txt", "--json")
        assert result.records == [{"picked": 7, "photos": 28, "all_picks": 7, "albums": 1}]
    assert library.select_names("--top", "7", directory="old") == training_picks
    assert library.select_names("--top", "3", directory="new") == expected_picks
    assert library.select_names("--top", "3", "--user", "newcomer", directory="new") == expected_picks

    ellipse_names = [f"{seed}.jpg" for seed in range(28) if seed % 4 != 0]
    ellipse_picks_path = write_file("ellipses.txt", "\n".join(ellipse_names))
    cli("photos", "learn", library / "old", "--picks", ellipse_picks_path, "--user", "bo")
    assert library.select_names("--top", "3", "--user", "bo", directory="new").isdisjoint(expected_picks)
    assert b"sklearn" not in (home_directory / "state/photos.db").read_bytes()  # Models are not pickled.
    cli("photos", "unlearn", "--all", "--user", "bo")

    with (library / "old/0.jpg").open("ab") as photo_file:
        photo_file.write(b"a keyword")
    assert library.run_select(directory="old")["0.jpg"]["favourite"]

    cli("photos", "unlearn", library / "new", expect=2)
    (library / "old").rename(library / "older")
    assert cli("photos", "unlearn", library / "older").stdout == "Deleted 7 picks.\n"
    assert library.run_select("--top", "3", directory="new") == untrained_records


def create_stub_album(feature_offset):
    """Return an album of four photos. Albums with a similar `feature_offset` have similar features."""
    return SimpleNamespace(
        photo_count=4,
        cluster_ids=np.zeros(4, int),
        duplicate_set_sizes=np.ones(4),
        build_feature_matrix=lambda _groups: np.eye(4) + feature_offset,
    )


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize(
    ("adaptation", "expected_general_users"),
    [
        ("balance", ["similar picks", "similar album", "dissimilar"]),
        ("users", ["similar picks"]),
        ("collections", ["similar album"]),
    ],
)
def test_adaptation_filters_general_training_set(adaptation, expected_general_users):
    from ebbtide.adapters.photos.preference_model import TrainingAlbum, select_training_sets

    first_photo_mask = np.array([True, False, False, False])
    second_photo_mask = np.array([False, True, False, False])
    training_albums = [
        TrainingAlbum(create_stub_album(0), first_photo_mask, user="ann"),
        TrainingAlbum(create_stub_album(5), first_photo_mask, user="similar picks"),
        TrainingAlbum(create_stub_album(0.1), second_photo_mask, user="similar album"),
        TrainingAlbum(create_stub_album(5.1), second_photo_mask, user="dissimilar"),
    ]
    general_set, personal_set = select_training_sets(training_albums, "ann", create_stub_album(0), adaptation)
    assert [training_album.user for training_album in general_set] == expected_general_users
    assert [training_album.user for training_album in personal_set] == ["ann"]


def test_reduction_learns_preferred_near_duplicate(library, cli, write_file):
    from PIL import ImageEnhance

    training_seeds = range(9)
    test_seeds = range(9, 12)
    for directory, seeds in (("old", training_seeds), ("new", test_seeds)):
        for seed in seeds:
            for variant in range(2):  # Variant 1 is slightly shifted and desaturated.
                scene = library.draw_scene(seed, shift_pixels=variant)
                image = ImageEnhance.Color(scene).enhance(1 - 0.15 * variant)
                offset_seconds = EVENT_GAP_SECONDS * seed + variant
                library.save_image(f"{directory}/{seed}-{variant}.jpg", image, offset_seconds)

    for variant in range(2):
        picks_path = write_file("picks.txt", "\n".join(f"{seed}-{variant}.jpg" for seed in training_seeds))
        cli("photos", "learn", library / "old", "--picks", picks_path)
        selected_names = library.select_names("--method", "reduction", "--top", "3", directory="new")
        assert selected_names == {f"{seed}-{variant}.jpg" for seed in test_seeds}


@pytest.mark.usefixtures("library")
def test_serialised_svm_matches_sklearn_and_is_calibrated():
    from sklearn.svm import SVC

    from ebbtide.adapters.photos.svm import CalibratedSvm, train_svm

    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 3)).astype(np.float32)
    true_probabilities = compute_sigmoid(2 * features[:, 0] - 2)
    labels = rng.random(3000) < true_probabilities
    training_rows = slice(0, 1500)
    test_rows = slice(1500, None)

    serialised_model = train_svm(features[training_rows], labels[training_rows]).to_bytes()
    model = CalibratedSvm.from_bytes(serialised_model)
    reference_model = SVC(gamma=float(model.gamma), class_weight="balanced")
    reference_model.fit(features[training_rows], labels[training_rows])

    log_odds = model.predict_log_odds(features[test_rows])
    reference_margins = reference_model.decision_function(features[test_rows])
    assert np.corrcoef(log_odds, reference_margins)[0, 1] > 0.9999
    calibration_errors = np.abs(compute_sigmoid(log_odds) - true_probabilities[test_rows])
    assert calibration_errors.mean() < 0.08


def test_evaluate_with_picks_and_cufed_scores(library, cli, write_file):
    album_names = [f"album{index}" for index in range(4)]
    for index, album_name in enumerate(album_names):
        create_album_with_rectangle_picks(library, album_name, first_seed=20 * index, count=10)

    records = {record["name"]: record for record in cli("photos", "evaluate", library.root, "--json").records}
    assert set(records) == {*PHOTO_METHODS, "quality", "faces", "concepts", "photo-level", "all", "prior"}
    assert records["concepts"]["P@20%"] > 0.8
    assert records["clustering"]["P@20%"] < 0.8
    assert records["concepts"]["p"]["clustering"][-1] < 0.1

    # Random scores cannot be learnt, so a high precision would mean that test albums were used for training.
    rng = np.random.default_rng(0)
    random_scores = {}
    for album_name in album_names:
        photo_paths = sorted((library / album_name).glob("*.jpg"))
        random_scores[album_name] = [["url", f"{album_name}/{path.stem}", rng.random()] for path in photo_paths]
    scores_path = write_file("scores.json", json.dumps(random_scores))
    table = cli("photos", "evaluate", library.root, "--cufed", scores_path).stdout
    assert table.startswith("4 albums, 40 photos")
    all_features_line = next(line for line in table.splitlines() if " all " in line)
    assert float(all_features_line.split()[-1]) < 0.6

    assert "at least two directories" in cli("photos", "evaluate", library / "album0", expect=2).stderr


def test_exports_never_overwrite_user_files(library, cli, home_directory):
    from PIL import Image

    library.create_photo("one/a.jpg", seed=0, offset_seconds=0)
    library.create_photo("two/a.jpg", seed=1, offset_seconds=EVENT_GAP_SECONDS)
    (library / "two/a.cr2").write_bytes(b"raw")
    user_sidecar = library / "two/a.xmp"
    user_sidecar.write_text("user data")
    exported_sidecar = library / "one/a.jpg.xmp"
    copy_directory = home_directory / "copies"
    link_directory = home_directory / "links"
    sheet_path = library / "s.jpg"

    export_options = ("--copy", copy_directory, "--link", link_directory, "--xmp", "--sheet", sheet_path)
    for _ in range(3):  # Repeating an export creates no further files.
        result = cli("photos", "select", library.root, "--top", "100%", *export_options)
        assert result.stdout == "one/a.jpg\ntwo/a.jpg\n"
        assert "has a sidecar already: ~/tree/two/a.jpg" in result.stderr
    assert set(os.listdir(copy_directory)) - {"a.jpg.xmp"} == {"a.jpg", "a-2.jpg", "a-2.cr2", "a-2.xmp"}
    assert (link_directory / "a-2.jpg").readlink() == library / "two/a.jpg"
    assert user_sidecar.read_text() == "user data"
    assert "ebbtide-pick" in "".join(ElementTree.parse(exported_sidecar).getroot().itertext())
    with Image.open(sheet_path) as sheet:
        assert sheet.width == 1600

    result = cli("photos", "select", library.root, "--sheet", library / "one/a.jpg", expect=2)
    assert "is not a contact sheet" in result.stderr
    result = cli("photos", "select", library.root, "--copy", library / "best", expect=2)
    assert "inside the album" in result.stderr

    # An exported sidecar is removed when its photo is no longer selected.
    user_sidecar.write_text('xmp:Rating="5"')
    cli("photos", "select", library.root, "--top", "1", "--xmp")
    assert not exported_sidecar.exists()


@pytest.mark.usefixtures("library")
def test_face_count_in_real_photos(cli, shared_directory):
    records = cli("photos", "select", shared_directory / "data/photos/faces", "--json").records
    assert 39 <= sum(record["faces"] for record in records) <= 45


@pytest.mark.usefixtures("library")
def test_selection_from_real_album_prefers_faces(cli, shared_directory):
    records = cli("photos", "select", shared_directory / "data/photos/albums/theme-park", "--json").records
    overall_face_fraction = np.mean([record["faces"] > 0 for record in records])
    selected_face_fraction = np.mean([record["faces"] > 0 for record in records if record["selected"]])
    assert selected_face_fraction > 2 * overall_face_fraction


def test_model_is_freed_without_garbage_collection(library, monkeypatch):
    """The daemon rarely collects reference cycles, so a cycle would retain one model for each analysed album."""
    from ebbtide.adapters.photos.embedding_model import EmbeddingModel

    live_models = weakref.WeakSet()
    original_embed_image = EmbeddingModel.embed_image

    def track_model_and_embed(model, pixels):
        live_models.add(model)
        return original_embed_image(model, pixels)

    monkeypatch.setattr(EmbeddingModel, "embed_image", track_model_and_embed)
    library.create_photos(2)
    assert len(library.run_select()) == 2
    assert not live_models
