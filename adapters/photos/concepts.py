"""Scores photos against a configurable list of concepts, by comparing image embeddings with text embeddings."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field, StringConstraints

from ebbtide.adapters.photos.embedding_model import EMBEDDING_DIMENSION, LOGIT_BIAS, LOGIT_SCALE, EmbeddingModel
from ebbtide.engine.settings import TABLES_DIRECTORY
from ebbtide.engine.space.columns import FloatColumn, FloatMatrix, compute_sigmoid
from ebbtide.engine.yaml_file import YamlFile, YamlModel

CONCEPT_PRESENCE_THRESHOLD = 0.4  # the threshold of Ceroni et al. (2015)

# The model expects full captions, so it underestimates the probability of a prompt that names a single concept.
_SHORT_PROMPT_BONUS_LOG_ODDS = 7.5
_BEST_CONCEPT_MAX_LOG_ODDS = 3.0  # the cap for each other concept is lower by its distance from the best
_EMPTY_PROMPT_SET_LOG_ODDS = -60

_ConceptName = Annotated[str, StringConstraints(pattern=r"^[^,]+$", to_lower=True, strip_whitespace=True)]


def _convert_name_list(raw_concepts: object) -> object:
    """Convert a list of concept names to a mapping without prompts. Return any other value unchanged."""
    if isinstance(raw_concepts, list):
        return dict.fromkeys(map(str, raw_concepts))
    return raw_concepts


class ContrastPrompts(YamlModel):
    """Prompts that describe a property (`are`), and prompts that describe its absence (`against`)."""

    are: list[str] = Field(min_length=1)
    against: list[str] = Field(min_length=1)


class ConceptTable(YamlModel):
    """The content of concepts.yaml.

    Attributes:
        concepts: The prompt of each concept, or None for the default prompt.
        without: The concepts to remove from the built-in table.
        records: The concepts that indicate a photographed document, such as a receipt.
        accidents: Prompts that describe a photo taken by accident.
    """

    concepts: Annotated[dict[_ConceptName, str | None], BeforeValidator(_convert_name_list)] = {}
    without: list[_ConceptName] = []
    people: ContrastPrompts | None = None
    joy: ContrastPrompts | None = None
    beauty: ContrastPrompts | None = None
    records: list[_ConceptName] = []
    accidents: list[str] = []


class JunkProbabilities(NamedTuple):
    document_scan: FloatColumn
    accident: FloatColumn


class ConceptScorer:
    """Scores image embeddings against the built-in concept table, amended by the file at `override_path`."""

    def __init__(self, model: EmbeddingModel, override_path: Path | None) -> None:
        self._model = model
        builtin_table = _load_concept_table(TABLES_DIRECTORY / "concepts.yaml")
        override_table = _load_concept_table(override_path) if override_path else ConceptTable()
        overridden_fields = {name: getattr(override_table, name) for name in override_table.model_fields_set}
        self.table = builtin_table.model_copy(update=overridden_fields)

        prompts_by_name = {
            name: prompt or f"a photo of {name}"
            for name, prompt in (builtin_table.concepts | override_table.concepts).items()
            if name not in override_table.without
        }
        self.concept_names = list(prompts_by_name)
        self.prompts = list(prompts_by_name.values())

    @cached_property
    def _embeddings_by_prompt(self) -> dict[str, FloatColumn]:
        prompts = list(self.prompts)
        for contrast in (self.table.people, self.table.joy, self.table.beauty):
            if contrast:
                prompts.extend(contrast.are)
                prompts.extend(contrast.against)
        prompts.extend(self.table.accidents)
        return dict(zip(prompts, self._model.embed_texts(prompts), strict=True))

    def compute_log_odds(self, embeddings: FloatMatrix, prompts: list[str]) -> FloatMatrix:
        """Return the log-odds that each image matches each of `prompts`, which must occur in the concept table."""
        prompt_embeddings = np.array([self._embeddings_by_prompt[prompt] for prompt in prompts], np.float32)
        prompt_matrix = prompt_embeddings.reshape(-1, EMBEDDING_DIMENSION)  # two-dimensional even without prompts
        return embeddings @ (LOGIT_SCALE * prompt_matrix.T) + np.float32(LOGIT_BIAS)

    def compute_concept_scores(self, embeddings: FloatMatrix) -> FloatMatrix:
        """Return a score in [0, 1] for each image and concept.

        A score is high only if the concept matches the image, and matches nearly as well as the best concept.
        """
        log_odds = self.compute_log_odds(embeddings, self.prompts)
        absolute_log_odds = log_odds + _SHORT_PROMPT_BONUS_LOG_ODDS
        relative_log_odds = log_odds - log_odds.max(axis=1, keepdims=True) + _BEST_CONCEPT_MAX_LOG_ODDS
        return compute_sigmoid(np.minimum(absolute_log_odds, relative_log_odds))

    def compute_contrast_probabilities(self, embeddings: FloatMatrix, contrast: ContrastPrompts | None) -> FloatColumn:
        """Return the probability that each image has the property of `contrast`, or zeros if `contrast` is None."""
        if not contrast:
            return np.zeros(len(embeddings))
        positive_log_odds = self.compute_log_odds(embeddings, contrast.are)
        negative_log_odds = self.compute_log_odds(embeddings, contrast.against)
        return _compute_positive_probabilities(positive_log_odds, negative_log_odds)

    def compute_junk_probabilities(self, embeddings: FloatMatrix) -> JunkProbabilities:
        """Return the probabilities that each image shows a document, and that it was taken by accident."""
        concept_log_odds = self.compute_log_odds(embeddings, self.prompts)
        is_document_concept = np.isin(self.concept_names, self.table.records)
        document_log_odds = concept_log_odds[:, is_document_concept]
        scene_log_odds = concept_log_odds[:, ~is_document_concept]
        accident_log_odds = self.compute_log_odds(embeddings, self.table.accidents)
        return JunkProbabilities(
            document_scan=_compute_positive_probabilities(document_log_odds, scene_log_odds),
            accident=_compute_positive_probabilities(accident_log_odds, scene_log_odds),
        )


def _load_concept_table(path: Path) -> ConceptTable:
    return YamlFile.from_path(path).parse_model(ConceptTable)


def _compute_positive_probabilities(positive_log_odds: FloatMatrix, negative_log_odds: FloatMatrix) -> FloatColumn:
    """Return, for each row, the probability mass of the positive prompts in a softmax over both sets of prompts."""
    positive_totals = np.logaddexp.reduce(positive_log_odds, axis=1, initial=_EMPTY_PROMPT_SET_LOG_ODDS)
    negative_totals = np.logaddexp.reduce(negative_log_odds, axis=1, initial=_EMPTY_PROMPT_SET_LOG_ODDS)
    return compute_sigmoid((positive_totals - negative_totals).astype(float))
