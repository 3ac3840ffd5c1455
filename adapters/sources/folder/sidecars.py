"""Matches the files that make up one photo or video: RAW and JPEG, a Live Photo's video, edits and sidecars.

The functions take paths or bare names. Files match only within one directory, and in any letter case.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

MATCHER_VERSION = 1  # stored results of another version are computed again
IMAGE_EXTENSIONS = ("jpg", "jpeg", "heic", "heif", "hif", "png", "webp", "avif", "tif", "tiff")
RAW_EXTENSIONS = ("dng", "cr2", "cr3", "nef", "nrw", "arw", "raf", "orf", "rw2", "pef", "srw")
VIDEO_EXTENSIONS = (
    "mov", "mp4", "m4v", "mkv", "avi", "webm", "wmv", "mpg", "mpeg", "mts", "m2ts", "3gp", "vob", "dv", "flv",
)  # fmt: skip
_SUBTITLE_EXTENSIONS = ("srt", "vtt", "sub", "idx", "ass", "ssa", "smi", "sup")
SIDECAR_EXTENSIONS = frozenset(
    ("xmp", "aae", "pp3", "dop", "on1", "thm", "lrv", "lrf", "json", "nfo", "xml", "mp", *_SUBTITLE_EXTENSIONS)
)
# Of the media files of one shot, the one with the lowest rank represents it.
MEDIA_RANKS = {
    extension: rank
    for rank, extension in enumerate((*IMAGE_EXTENSIONS, "jxl", "gif", "bmp", *RAW_EXTENSIONS, *VIDEO_EXTENSIONS))
}

_PIXEL_RAW_SUFFIX = re.compile(r"\.raw-\d\d(?:\.[a-z]+)+$")  # PXL_1.RAW-01.COVER.jpg, PXL_1.RAW-02.ORIGINAL.dng
_TAKEOUT_EDIT_SUFFIX = re.compile(
    r"-(?:edited|effects|bearbeitet|modifié|ha editado|editado|editada|editat|modificato|bewerkt|edytowane|redigert"
    r"|redigerad|redigeret|muokattu|upraveno|szerkesztve|düzenlendi|измененный|編集済み|已修改|已編輯|수정됨)(?=(?:\(\d+\))?$)"
)
_APPLE_VARIANT = re.compile(r"^(img_)[eo](?=\d{4})")  # IMG_E0002 is the edit of IMG_0002; IMG_O0002.AAE its original
# Takeout truncates ".supplemental-metadata" as needed, and puts the number of a repeated name after that suffix.
_TAKEOUT_SIDECAR_STEM = re.compile(r"(.+?)(\.\w{2,4})(?:\.s[a-z-]{0,20}|\.)?(\(\d+\))?")
_TAKEOUT_STEM_LENGTH = 46
_STEM_AND_NUMBER = re.compile(r"(.*?)(\(\d+\))?", re.DOTALL)
_DARKTABLE_VERSION = re.compile(r"_\d\d(?=\.\w+$)")  # DSC_1_01.NEF.xmp is a second edit of DSC_1.NEF
_MAX_SUBTITLE_TAGS = 3  # as in film.en.forced.srt


def group_by_shot(media_paths: Iterable[str]) -> dict[str, list[str]]:
    """Group `media_paths` by shot, each group in the order of `MEDIA_RANKS`. An edited copy is a shot of its own."""
    shots: defaultdict[str, list[str]] = defaultdict(list)
    for path in media_paths:
        directory, stem, _ = _split_path(path)
        shots[directory + _get_shot_stem(stem)].append(path)
    for paths in shots.values():
        paths.sort(key=lambda path: MEDIA_RANKS[_split_path(path)[2]])
    return shots


def get_original_key(media_path: str) -> str:
    """Return a key that is equal for all media files of one shot and of its edited copies."""
    directory, stem, _ = _split_path(media_path)
    return directory + _get_shot_stem(_get_unedited_stem(stem))


class SidecarIndex:
    """An index of `sidecar_paths` by the media files to which they may belong."""

    def __init__(self, sidecar_paths: Iterable[str]) -> None:
        self._paths_by_key: defaultdict[str, list[str]] = defaultdict(list)
        for path in sidecar_paths:
            directory, stem, extension = _split_path(path)
            for key in _list_sidecar_keys(stem, extension):
                self._paths_by_key[directory + key].append(path)

    def find_sidecars(self, *media_paths: str) -> tuple[str, ...]:
        """Return the sidecars of `media_paths`, the closest match first."""
        if not self._paths_by_key:
            return ()
        matches: list[str] = []
        for media_path in media_paths:
            directory, stem, extension = _split_path(media_path)
            for key in _list_media_keys(stem, extension):
                matches += self._paths_by_key.get(directory + key, ())
        return tuple(dict.fromkeys(matches))


def _split_path(path: str) -> tuple[str, str, str]:
    """Return the directory with its slash, and the stem and extension in lower case and NFC.

    This runs several times per media file, so the result is a plain tuple.
    """
    directory, slash, name = path.rpartition("/")
    stem, _, extension = unicodedata.normalize("NFC", name.lower()).rpartition(".")
    return directory + slash, stem, extension


def _get_shot_stem(stem: str) -> str:
    return _PIXEL_RAW_SUFFIX.sub("", stem) if ".raw-" in stem else stem


def _get_unedited_stem(stem: str) -> str:
    if "-" in stem:
        stem = _TAKEOUT_EDIT_SUFFIX.sub("", stem)
    return _APPLE_VARIANT.sub(r"\1", stem) if stem.startswith(("img_e", "img_o")) else stem


def _list_sidecar_keys(stem: str, extension: str) -> Iterator[str]:
    """Yield the names and stems of the media files to which a sidecar may belong."""
    yield stem
    if extension == "json" and (match := _TAKEOUT_SIDECAR_STEM.fullmatch(stem)):
        media_stem, media_suffix, number = match.groups(default="")
        yield media_stem + number + media_suffix
    elif extension == "aae":
        yield _get_unedited_stem(stem)
    elif extension == "xmp":
        yield "version of " + _DARKTABLE_VERSION.sub("", stem)
    elif extension == "xml":
        yield stem.removesuffix("m01")  # Sony: C0001M01.XML for C0001.MP4
    elif extension == "lrv" and stem.startswith("gl"):  # GoPro: GL010001.LRV for GX010001.MP4 or GH010001.MP4
        yield from ("gx" + stem[2:], "gh" + stem[2:])
    elif extension in _SUBTITLE_EXTENSIONS:
        for tag_count in range(1, _MAX_SUBTITLE_TAGS + 1):
            yield "subtitles of " + stem.rsplit(".", tag_count)[0]
        yield "subtitles of " + re.sub(r"[_-][a-z]{2,3}$", "", stem)


def _list_media_keys(stem: str, extension: str) -> Iterator[str]:
    """Yield the keys under which the sidecars of a media file are indexed. An edit shares those of its original."""
    for stem_variant in dict.fromkeys((stem, _get_unedited_stem(stem))):
        yield from (f"{stem_variant}.{extension}", stem_variant, _get_shot_stem(stem_variant))
        match = _STEM_AND_NUMBER.fullmatch(stem_variant)
        assert match
        unnumbered_stem, number = match.groups(default="")
        yield f"{unnumbered_stem}.{extension}"[:_TAKEOUT_STEM_LENGTH] + number
    yield f"version of {stem}.{extension}"
    if extension in VIDEO_EXTENSIONS:
        yield f"subtitles of {stem}"
