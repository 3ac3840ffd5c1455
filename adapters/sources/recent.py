"""The source `recent`: reads the XBEL list of recently used files that GTK and KDE programs maintain."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ebbtide.adapters.sources.reader import DesktopLogReader, Report, Unit
from ebbtide.adapters.sources.reference_resolver import parse_local_path

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_APPLICATION_TAG = "{http://www.freedesktop.org/standards/desktop-bookmarks}application"


class RecentFilesSource(DesktopLogReader):
    endings = (".xbel",)

    def read(self, unit: Unit, report: Report) -> None:
        last_use_times = []
        for number, bookmark in enumerate(_parse_xbel(unit).iter("bookmark"), 1):
            with report.record(f"bookmark {number}"):
                use_times = _parse_use_times(bookmark)
                if use_times:
                    last_use_times.append(max(use_times))
                if path := parse_local_path(bookmark.attrib["href"]):
                    for use_time in use_times:
                        report.use(path, use_time)
        if last_use_times:
            # Any bookmark that was last used before this time has been dropped from the list.
            report.complete_since = min(last_use_times)

    @classmethod
    def discover(cls) -> list[str]:
        from platformdirs import user_data_dir

        return [f"{user_data_dir()}/recently-used.xbel"]


def _parse_xbel(unit: Unit) -> Element:
    """Return the root element. Raise `ValueError` if it is not <xbel>, or if the file declares entities."""
    from defusedxml import ElementTree, EntitiesForbidden

    try:
        root: Element = ElementTree.fromstring(unit.read() or b"<xbel/>")
    except EntitiesForbidden:
        raise ValueError("the file declares XML entities, which are not expanded") from None
    if root.tag != "xbel":
        raise ValueError(f"the root element is <{root.tag}>, but <xbel> is expected")
    return root


def _parse_use_times(bookmark: Element) -> set[float]:
    """Return all timestamps in `bookmark`. They describe the bookmark, not the file, so each is a time of opening."""
    raw_times = [bookmark.get(attribute) for attribute in ("added", "modified", "visited")]
    for application in bookmark.iter(_APPLICATION_TAG):
        raw_times.append(application.get("modified") or application.get("timestamp"))
    return {_parse_timestamp(raw_time) for raw_time in raw_times if raw_time}


def _parse_timestamp(text: str) -> float:
    """Parse a Unix timestamp or an ISO 8601 time, which defaults to UTC."""
    if text.lstrip("-").isdecimal():
        return float(text)
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
