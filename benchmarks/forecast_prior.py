"""Fits the prior of the forecasting model to usage logs, and writes it to engine/buoyancy/prior.json."""

import argparse
import json
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.sources.imports import read_tables
from ebbtide.engine.buoyancy import calibration, forecaster, history_sample, model_fitting, training_data
from ebbtide.engine.buoyancy.forecast_model import FEATURE_NAMES, ForecastModel
from ebbtide.engine.buoyancy.usage_statistics import UseKind
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.record_loader import RecordLoader
from ebbtide.engine.space.schema import SECONDS_PER_DAY
from ebbtide.engine.space.space import Space

NOW = time.time()

_MONTH_COUNT = 300
_WINDOW_DAYS = (7, 30, 90, 365, 1095)
_EDIT_PRIOR_PRECISION = 0.003  # towards 0
_READ_PRIOR_PRECISION = 0.01  # towards the coefficients of edits, since a read log does not show a document's age


class UsageLog(NamedTuple):
    name: str
    space: Space
    use_kind: UseKind  # that of most of its events
    data: training_data.TrainingData


def add_directory_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directories", type=Path, nargs="+", help="each has NAME.events.csv.gz and, optionally, NAME.links.csv.gz"
    )


def load_logs(directories: Iterable[Path]) -> list[UsageLog]:
    return [_load_log(path) for directory in directories for path in sorted(directory.glob("*.events.csv*"))]


def _load_log(events_path: Path) -> UsageLog:
    paths = sorted(map(str, events_path.parent.glob(events_path.name.replace("events", "*"))))
    space = Space()
    RecordLoader(space, NOW, {}).load_tables(read_tables(paths))
    facts = Facts(space, NOW)
    is_read_log = 2 * len(facts.select_events("view").time) > len(facts.usage_events.time)
    cutoff_time = history_sample.get_training_cutoff(facts)
    rows = training_data.find_training_rows(facts, training_data.mask_recorded_documents(facts), cutoff_time)
    data = training_data.collect_training_data(facts, rows, cutoff_time, _MONTH_COUNT)
    return UsageLog(events_path.name.partition(".")[0], space, UseKind.READ if is_read_log else UseKind.EDIT, data)


def fit_prior(logs: Sequence[UsageLog]) -> forecaster.ForecastPrior:
    zero_model = ForecastModel(np.zeros((len(UseKind), len(FEATURE_NAMES))))
    edit_model = model_fitting.fit_model(_pool_examples(logs, UseKind.EDIT), zero_model, _EDIT_PRIOR_PRECISION)
    shared_model = ForecastModel(np.tile(edit_model.coefficients[UseKind.EDIT], (len(UseKind), 1)))
    model = model_fitting.fit_model(_pool_examples(logs, UseKind.READ), shared_model, _READ_PRIOR_PRECISION)
    return forecaster.ForecastPrior(model, {days: _fit_median_line(logs, model, days) for days in _WINDOW_DAYS})


def _pool_examples(logs: Sequence[UsageLog], use_kind: UseKind) -> model_fitting.RankingExamples:
    """Join the examples of the logs of `use_kind`. Each log has the same weight, and so has each month in a log."""
    logs = [log for log in logs if log.use_kind == use_kind]
    examples_by_log = []
    group_count = 0
    for log in logs:
        examples = model_fitting.build_ranking_examples(log.data, decay_months=np.inf)
        use_counts = np.bincount(examples.group_indices, examples.labels)
        weights = examples.weights / np.sqrt(use_counts[examples.group_indices])
        weights /= len(logs) * (weights @ examples.labels)
        examples_by_log.append(examples._replace(weights=weights, group_indices=examples.group_indices + group_count))
        group_count += len(use_counts)
    return model_fitting.RankingExamples(
        *(np.concatenate(arrays, axis=-1) for arrays in zip(*examples_by_log, strict=True))
    )


def _fit_median_line(logs: Sequence[UsageLog], model: ForecastModel, window_days: int) -> tuple[float, float]:
    """Return the medians of the intercept and of the slope over the logs that are longer than the window."""
    lines = []
    for log in logs:
        scores = model.compute_scores(log.data.statistics)
        outcomes = calibration.bin_outcomes(log.data, scores, window_days * SECONDS_PER_DAY)
        if bin_count := len(outcomes.scores):
            line, _ = calibration.fit_logistic_line(outcomes, np.ones(bin_count), np.zeros(2), np.ones(2))
            lines.append(line)
    intercept, slope = np.median(lines, axis=0).tolist()
    return intercept, slope


def format_prior(prior: forecaster.ForecastPrior) -> str:
    def format_rows(rows_by_key: dict) -> str:
        return ",\n".join(f'    "{key}": {json.dumps(np.round(row, 3).tolist())}' for key, row in rows_by_key.items())

    coefficients = {use_kind.name.lower(): prior.model.coefficients[use_kind] for use_kind in UseKind}
    return (
        f'{{\n  "features": {json.dumps(FEATURE_NAMES)},\n'
        f'  "coefficients": {{\n{format_rows(coefficients)}\n  }},\n'
        f'  "lines": {{\n{format_rows(prior.lines)}\n  }}\n}}\n'
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_directory_argument(parser)
    prior = fit_prior(load_logs(parser.parse_args().directories))
    Path(forecaster.__file__).with_name("prior.json").write_text(format_prior(prior))


if __name__ == "__main__":
    main()
