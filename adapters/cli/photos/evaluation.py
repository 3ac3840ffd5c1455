"""Compares the photo selection methods on albums with known picks."""

import os
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.cli.photos.service_access import open_service

if TYPE_CHECKING:
    from ebbtide.adapters.photos.evaluation import PrecisionResult

_SIGNIFICANT_P_VALUE = 0.05
_HIGHLY_SIGNIFICANT_P_VALUE = 0.01
_SIGNIFICANCE_LEGEND = (
    "+ and ++ are better than both baselines at p < 0.05 and p < 0.01 in a paired t-test; - and -- are worse."
)


def evaluate_methods(invocation: Invocation, raw_directories: Sequence[str], cufed_path: str | None) -> None:
    """Cross-validate the methods on the albums below `raw_directories`, and print their precision."""
    terminal = invocation.terminal
    with open_service(invocation) as service:
        from ebbtide.adapters.photos import evaluation

        directories = [os.path.realpath(directory) for directory in raw_directories]
        training_albums = evaluation.load_training_albums(
            service, directories, Path(cufed_path) if cufed_path else None
        )
    results = evaluation.cross_validate_methods(training_albums, terminal.print_progress)
    metric_names = [f"P@{fraction:.0%}" for fraction in evaluation.SELECTION_FRACTIONS]
    records = [
        {
            "table": result.section,
            "name": result.name,
            **dict(zip(metric_names, result.precisions, strict=True)),
            "p": result.p_values,
        }
        for result in results
    ]
    photo_count = sum(training_album.album.photo_count for training_album in training_albums)
    title = f"{len(training_albums):,} albums, {photo_count:,} photos. Each album is held out from training."
    terminal.print_result(records, [title, *_format_precision_table(results, metric_names), _SIGNIFICANCE_LEGEND])


def _format_precision_table(results: Sequence[PrecisionResult], metric_names: list[str]) -> list[str]:
    baselines = [result for result in results if result.section == "baselines"]
    # The headers are padded to align with the numbers, which a significance marker follows.
    table = [["", *(f"{name}   " for name in metric_names)]]
    for section, section_results in groupby(results, lambda result: result.section):
        table.append([section.capitalize(), *("" for _ in metric_names)])
        for result in section_results:
            cells = [
                f"{precision:.3f} {_format_significance(result, baselines, metric_index):<2}"
                for metric_index, precision in enumerate(result.precisions)
            ]
            table.append([f"  {result.name}", *cells])
    return format_table(table, "<>>>>", indent="")


def _format_significance(result: PrecisionResult, baselines: list[PrecisionResult], metric_index: int) -> str:
    """Return the marker of `_SIGNIFICANCE_LEGEND` for one metric of `result`, or an empty string."""
    precision = result.precisions[metric_index]
    directions = {"+" if precision > baseline.precisions[metric_index] else "-" for baseline in baselines}
    if len(directions) != 1:
        return ""
    direction = directions.pop()
    p_value = max(result.p_values[baseline.name][metric_index] for baseline in baselines)
    if p_value < _HIGHLY_SIGNIFICANT_P_VALUE:
        return direction + direction
    return direction if p_value < _SIGNIFICANT_P_VALUE else ""
