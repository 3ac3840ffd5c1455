"""Formats the results of `verify` for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ebbtide.adapters.cli.output.styles import Style, join_text, style_text
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.execution.verify import (
    RESULT_OK,
    CopyVerification,
    format_verification_result,
)


def format_verifications(verifications: Sequence[CopyVerification]) -> Iterator[str]:
    """Yield a line for each copy that was not OK, then the count of each result."""
    for verification in verifications:
        if verification.result != RESULT_OK:
            style = Style.ERROR if verification.is_failure else Style.WARNING
            detail = f" ({verification.note})" if verification.note else ""
            result_text = style_text(f"{format_verification_result(verification.result)}:", style)
            yield join_text(result_text, f" {abbreviate_path(verification.place)}{detail}")
    result_counts = Counter(format_verification_result(verification.result) for verification in verifications)
    summary = f"Checked {format_count(len(verifications), 'copy', 'copies')}"
    if result_counts:
        summary += ": " + ", ".join(f"{count:,} {result}" for result, count in result_counts.items())
    yield f"{summary}."
