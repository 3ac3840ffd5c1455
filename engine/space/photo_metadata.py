"""Supplies field values from the metadata of photos and their sidecar files."""

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, fill_missing_values
from ebbtide.engine.space.space import Space

_INTERNAL_FIELDS_BY_NAME = {
    "taken": internal_fields.PHOTO_CAPTURE_TIME,
    "rating": internal_fields.PHOTO_RATING,
    "favourite": internal_fields.PHOTO_IS_FAVOURITE,
}


def fill_from_photo_metadata(space: Space, field: str, values: FloatColumn) -> FloatColumn:
    """Return `values` with unset cells filled from photo metadata, if that has a counterpart of `field`."""
    internal_field = _INTERNAL_FIELDS_BY_NAME.get(field)
    if internal_field is None or internal_field not in space.fields:
        return values
    return fill_missing_values(values, space.get_numeric_column(internal_field))
