"""Implements the photo use cases: analysing albums, learning from picks, and storing scores for the spaces."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from ebbtide.adapters.photos import analysis, selection_methods, svm
from ebbtide.adapters.photos.album import Album
from ebbtide.adapters.photos.analysis import AnalysedPhoto, PhotoFeatures
from ebbtide.adapters.photos.concepts import CONCEPT_PRESENCE_THRESHOLD, ConceptScorer
from ebbtide.adapters.photos.database import (
    PhotoDatabase,
    PhotoScore,
    compute_digest,
    compute_file_key,
    open_photo_database,
)
from ebbtide.adapters.photos.discovery import Photo
from ebbtide.adapters.photos.embedding_model import EmbeddingModel
from ebbtide.adapters.photos.metadata import PhotoMetadata
from ebbtide.adapters.photos.pick_repository import PickRepository
from ebbtide.adapters.photos.preference_model import (
    PreferenceModel,
    TrainingAlbum,
    compute_blend_weight,
    select_training_sets,
)
from ebbtide.engine.errors import BadInput
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import DEFAULT_SPACE_NAME
from ebbtide.engine.space.columns import FloatMatrix, Mask
from ebbtide.engine.store.picks import PhotoChoice

_DEFAULT_ADAPTATION = "balance"
_PHOTOS_PER_PICK = 5
_MIN_PICK_SIDE_PIXELS = 300
_PICK_IMPORTANCE_THRESHOLD = 0.01
_SCORED_ALBUM_MARKER = b"judged"  # stored as derived data; any non-empty value marks an album as scored


@dataclass
class AnalysedAlbum:
    """An album with its photos. `analysed_photos` and `paths` are in the order of the album's rows."""

    album: Album
    analysed_photos: list[AnalysedPhoto]

    @property
    def paths(self) -> list[str]:
        return [analysed_photo.photo.path for analysed_photo in self.analysed_photos]


@contextmanager
def open_photo_service(app_context: AppContext) -> Iterator[PhotoService]:
    """Open the photo database and yield a service. On exit, signal the spaces that there may be new scores."""
    with open_photo_database(app_context.state_directory.path) as database:
        try:
            yield PhotoService(app_context, database)
        finally:
            database.touch_signal_file()


class PhotoService:
    """Coordinates the photo database, the stored picks and the models. Use `open_photo_service` to create one."""

    def __init__(self, app_context: AppContext, database: PhotoDatabase) -> None:
        self.app_context = app_context
        self.database = database
        state_directory = app_context.state_directory
        raw_model_directory = app_context.config_file.config.photo_model
        model_directory = Path(state_directory.resolve_path(raw_model_directory)) if raw_model_directory else None
        self._embedding_model = EmbeddingModel(app_context.on_message, app_context.on_progress, model_directory)
        self.concept_scorer = ConceptScorer(self._embedding_model, state_directory.find_override_file("concepts"))
        self._pick_repository = PickRepository(app_context)
        self._preference_models_by_user: dict[str, PreferenceModel] = {}

    def analyse_photos(self, photos: Sequence[Photo], queued_count: int = 0) -> list[AnalysedPhoto]:
        """Return the features of all `photos`, and report each unreadable photo in a message.

        `queued_count` is the number of photos that the caller will analyse later. It appears in progress messages.
        """
        progress_suffix = f", then up to {queued_count:,} more" if queued_count else ""
        analysed_photos = analysis.analyse_photos(
            photos, self.database, self._embedding_model, self.app_context, progress_suffix
        )
        for analysed_photo in analysed_photos:
            if error_message := analysed_photo.features.error_message:
                self.app_context.on_message(f"Skipped {analysed_photo.photo.path}: {error_message}")
        return analysed_photos

    def build_album(
        self, analysed_photos: Sequence[AnalysedPhoto], user: str | None, directory: str = ""
    ) -> AnalysedAlbum:
        """Return an album of the readable photos among `analysed_photos`.

        The picks of `user` in `directory` count as favourites, and their stored paths are updated after a rename. If
        `user` is None, all picks, ratings and favourite flags are ignored.

        Raises:
            BadInput: No photo is readable.
        """
        readable_photos = [photo for photo in analysed_photos if photo.is_readable]
        if not readable_photos:
            raise BadInput(f"no photo in {os.path.dirname(analysed_photos[0].photo.path)} can be read")
        if user is None:
            metadata = [PhotoMetadata(capture_time=photo.metadata.capture_time) for photo in readable_photos]
        else:
            metadata = self._load_metadata_with_picks(user, directory, readable_photos)
        album = Album([photo.features for photo in readable_photos], metadata, self.concept_scorer)
        return AnalysedAlbum(album, [readable_photos[index] for index in album.input_indices])

    def get_preference_model(self, user: str, album: Album, adaptation: str = _DEFAULT_ADAPTATION) -> PreferenceModel:
        """Return the model that predicts the picks of `user`. See `select_training_sets` for `adaptation`."""
        if adaptation != _DEFAULT_ADAPTATION:
            return self._create_preference_model(user, album, adaptation)
        # The default model does not depend on `album`, so it is reused.
        if user not in self._preference_models_by_user:
            self._preference_models_by_user[user] = self._create_preference_model(user, album, adaptation)
        return self._preference_models_by_user[user]

    def learn_picks(
        self,
        photos: Sequence[Photo],
        directory: str,
        picked_paths: Collection[str],
        user: str,
        expected_picks: Collection[str] | None = None,
    ) -> Mask:
        """Save `picked_paths` as the picks of `user` in `directory`, and update the stored scores of `photos`.

        Returns:
            Whether each readable photo is picked, in the order of the album's rows.

        Raises:
            BadInput: Either all or none of the readable photos are picked.
            VersionConflictError: `expected_picks` is not None and differs from the saved picks.
        """
        analysed_photos = self.analyse_photos(photos)
        analysed_album = self.build_album(analysed_photos, user=None)
        picked_mask = np.isin(analysed_album.paths, list(picked_paths))
        if not picked_mask.any():
            raise BadInput("cannot learn from these picks: no readable photo is picked")
        if picked_mask.all():
            raise BadInput("cannot learn from these picks: every readable photo is picked")

        choices_by_path = {
            photo.identity.path: _create_choice(photo, directory, is_picked)
            for photo, is_picked in zip(analysed_album.analysed_photos, picked_mask.tolist(), strict=True)
        }
        self._pick_repository.save_choices(user, directory, choices_by_path, expected_picks)
        self._invalidate_pick_caches()
        self.update_photo_scores(analysed_photos)
        return picked_mask

    def delete_picks(self, directory: str | None, photos: Sequence[Photo], user: str) -> int:
        """Delete the picks of `user` in `directory`, or all of them if it is None. Return their number.

        `photos` are the current photos in `directory`. They are analysed to recognise a renamed album.
        """
        identities = [photo.identity for photo in self.analyse_photos(photos) if photo.is_readable]
        deleted_count = self._pick_repository.delete_choices(user, directory, identities)
        self._invalidate_pick_caches()
        return deleted_count

    def get_choices(self, user: str, directory: str, photos: Sequence[AnalysedPhoto]) -> dict[str, bool]:
        """Return, by path, whether `user` has picked each of the readable `photos`. Undecided photos are omitted.

        If `directory` or one of `photos` has been renamed, the new name is written to the store.
        """
        identities = [photo.identity for photo in photos]
        self._pick_repository.track_renames(user, directory, identities)
        return self._pick_repository.get_choices(user, directory, identities)

    def count_picks_and_albums(self, user: str) -> tuple[int, int]:
        """Return the number of picks of `user`, and the number of albums that contain them."""
        albums = self._pick_repository.get_albums(user)
        album_count = sum(1 for album in albums if any(choice.is_picked for choice in album.choices))
        return self._pick_repository.count_picks(user), album_count

    def format_training_summary(self, picked_mask: Mask, user: str) -> str:
        """Return the message that follows `learn_picks`, whose result is `picked_mask`."""
        return (
            f"Learnt from {picked_mask.sum():,} of {format_count(len(picked_mask), 'photo')}. "
            f"Selections are now made {self.format_personalisation_status(user)}."
        )

    def format_personalisation_status(self, user: str) -> str:
        """Return a prepositional phrase that states how much the picks of `user` influence a selection."""
        pick_count, album_count = self.count_picks_and_albums(user)
        if pick_count == 0:
            return "without any saved picks of yours"
        return (
            f"with your {format_count(pick_count, 'pick')} in {format_count(album_count, 'album')} "
            f"weighted at {compute_blend_weight(pick_count):.0%}"
        )

    def get_user_for_path(self, path: str) -> str:
        """Return the user of the space that owns `path`, or else of the default space. It is "" if none is set."""
        space_name = self.app_context.config_file.find_owning_space(path) or DEFAULT_SPACE_NAME
        return self.app_context.get_space_config(space_name).user or ""

    def update_photo_scores(self, analysed_photos: Iterable[AnalysedPhoto]) -> None:
        """Compute and store the scores that the spaces read, treating each directory as one album.

        A directory is skipped if it has already been scored with the same photos, user, picks and configuration.
        """
        photos_by_directory = defaultdict(list)
        for analysed_photo in analysed_photos:
            if analysed_photo.stat_result:
                photos_by_directory[os.path.dirname(analysed_photo.photo.path)].append(analysed_photo)

        for directory, photos in photos_by_directory.items():
            user = self.get_user_for_path(directory)
            photo_states = [(_compute_score_key(photo), photo.digest, photo.metadata) for photo in photos]
            marker_key = compute_digest(repr((self._scoring_inputs_digest, user, photo_states)).encode())
            if not self.database.load_derived_data(marker_key):
                scores = self._compute_photo_scores(photos, user, directory)
                self.database.upsert_rows(scores=scores, derived=[(marker_key, _SCORED_ALBUM_MARKER)])

    def list_photo_concepts(self, album: Album, row: int) -> list[str]:
        """Return the names of the concepts that the photo at `row` shows, with the highest score first."""
        scores = album.concept_scores[row]
        present_indices = np.flatnonzero(scores >= CONCEPT_PRESENCE_THRESHOLD)
        ranked_indices = present_indices[np.argsort(-scores[present_indices])]
        return [self.concept_scorer.concept_names[index] for index in ranked_indices]

    def _load_metadata_with_picks(self, user: str, directory: str, photos: list[AnalysedPhoto]) -> list[PhotoMetadata]:
        """Return the metadata of `photos`, with the picks of `user` marked as favourites.

        A photo on which `user` has not decided in `directory` counts as picked if a copy is picked in another album.
        """
        choices = self.get_choices(user, directory, photos)
        picked_digests = self._picked_digests_by_user[user]
        metadata = []
        for photo in photos:
            identity = photo.identity
            has_picked_copy = identity.digest in picked_digests or identity.pixel_digest in picked_digests
            is_picked = choices.get(identity.path, has_picked_copy)
            metadata.append(photo.metadata._replace(is_favourite=photo.metadata.is_favourite or is_picked))
        return metadata

    def _create_preference_model(self, user: str, album: Album, adaptation: str) -> PreferenceModel:
        training_sets = select_training_sets(self._training_albums, user, album, adaptation)
        return PreferenceModel(training_sets, trainer=partial(_load_or_train_svm, self.app_context, self.database))

    def _compute_photo_scores(self, photos: list[AnalysedPhoto], user: str, directory: str) -> list[PhotoScore]:
        """Return a score for each of `photos`. That of an unreadable photo has only its key and digest."""
        scores = [PhotoScore(_compute_score_key(photo), photo.digest) for photo in photos if not photo.is_readable]
        if len(scores) == len(photos):
            return scores
        analysed_album = self.build_album(photos, user, directory)
        album = analysed_album.album
        preference_model = self.get_preference_model(user, album)

        # The photos that remain in a condensed album are already its best, and must not be thinned out again. The
        # number of picks therefore depends on the largest size that the album has had.
        previous_scores = self.database.load_scores([_compute_score_key(photo) for photo in photos])
        previous_album_size = max((score.max_album_size for score in previous_scores.values()), default=0)
        max_album_size = max(album.photo_count, previous_album_size)
        importance, (selected_mask,) = selection_methods.select_photos(
            album, preference_model, selection_methods.DEFAULT_METHOD_NAME, max_album_size // _PHOTOS_PER_PICK
        )
        eligible_mask = (album.long_side_pixels >= _MIN_PICK_SIDE_PIXELS) & (importance > _PICK_IMPORTANCE_THRESHOLD)
        picked_mask = album.favourite_mask | (selected_mask & eligible_mask)

        for row, photo in enumerate(analysed_album.analysed_photos):
            score = PhotoScore(
                file_key=_compute_score_key(photo),
                digest=photo.digest,
                importance=float(importance[row]),
                is_picked=bool(picked_mask[row]),
                face_count=int(album.face_counts[row]),
                concepts=",".join(self.list_photo_concepts(album, row)),
                capture_time=photo.embedded_metadata.capture_time,
                rating=photo.embedded_metadata.rating,
                max_album_size=max_album_size,
            )
            scores.append(score)
        return scores

    def _invalidate_pick_caches(self) -> None:
        """Discard everything that was derived from the picks, both in memory and in the photo database."""
        self.database.clear_derived_data()
        self._preference_models_by_user.clear()
        for cached_property_name in ("_picked_digests_by_user", "_scoring_inputs_digest", "_training_albums"):
            vars(self).pop(cached_property_name, None)

    @cached_property
    def _picked_digests_by_user(self) -> defaultdict[str, set[bytes]]:
        """The content digests and pixel digests of each user's picks in all albums."""
        digests_by_user: defaultdict[str, set[bytes]] = defaultdict(set)
        for album in self._pick_repository.albums:
            for choice in album.choices:
                if choice.is_picked:
                    digests_by_user[album.user].update((choice.digest, choice.pixel_digest))
        return digests_by_user

    @cached_property
    def _scoring_inputs_digest(self) -> bytes:
        """A digest of everything that scores depend on, other than the album's photos and user."""
        choices = [
            (album.user, album.key, choice.digest, choice.capture_time, choice.is_picked)
            for album in self._pick_repository.albums
            for choice in album.choices
        ]
        scoring_inputs = (version("ebbtide"), self.concept_scorer.prompts, self.concept_scorer.table, choices)
        return compute_digest(repr(scoring_inputs).encode())

    @cached_property
    def _training_albums(self) -> list[TrainingAlbum]:
        """The stored albums of all users that have at least one pick with features."""
        decoder = msgspec.msgpack.Decoder(PhotoFeatures)
        training_albums = []
        for stored_album in self._pick_repository.albums:
            choices = [choice for choice in stored_album.choices if choice.features]
            picked_mask = np.array([choice.is_picked for choice in choices], bool)
            if picked_mask.any():
                features = [decoder.decode(choice.features) for choice in choices]
                metadata = [PhotoMetadata(capture_time=choice.capture_time) for choice in choices]
                album = Album(features, metadata, self.concept_scorer)
                training_albums.append(TrainingAlbum(album, picked_mask[album.input_indices], stored_album.user))
        return training_albums


def _load_or_train_svm(
    app_context: AppContext, database: PhotoDatabase, features: FloatMatrix, labels: Mask
) -> svm.CalibratedSvm:
    """Return the classifier for `features` and `labels` from `database`, training and storing it if it is missing.

    This is not a method of `PhotoService`, because a `PreferenceModel` that referred back to its service would keep
    the embedding model alive in a reference cycle.
    """
    training_data_digest = compute_digest(features.tobytes() + labels.tobytes())
    if serialised_classifier := database.load_derived_data(training_data_digest):
        return svm.CalibratedSvm.from_bytes(serialised_classifier)
    app_context.on_progress("Learning from the picks")
    classifier = svm.train_svm(features, labels)
    database.upsert_rows(derived=[(training_data_digest, classifier.to_bytes())])
    return classifier


def _create_choice(photo: AnalysedPhoto, directory: str, is_picked: bool) -> PhotoChoice:
    return PhotoChoice(
        relative_path=os.path.relpath(photo.identity.path, directory),
        digest=photo.identity.digest,
        pixel_digest=photo.identity.pixel_digest,
        capture_time=photo.metadata.capture_time,
        is_picked=is_picked,
        features=msgspec.msgpack.encode(photo.features),
    )


def _compute_score_key(analysed_photo: AnalysedPhoto) -> bytes:
    """Return the file key under which the score of `analysed_photo` is stored. It must have a stat result."""
    stat_result = analysed_photo.stat_result
    assert stat_result
    return compute_file_key(analysed_photo.photo.path, stat_result.st_size, stat_result.st_mtime)
