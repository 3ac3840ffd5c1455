"""Implements the `typo3` source, which reads pages, files, authors and history from a site's database."""

from collections.abc import Iterable

from ebbtide.adapters.sources.reader import Reader, Report, Unit
from ebbtide.adapters.sources.typo3.database import open_snapshot
from ebbtide.adapters.sources.typo3.tables import TableReader
from ebbtide.engine.space.provenance import EMPTY_CLAIMS, EVENT_PREFIX


class Typo3Source(Reader):
    """Treats the whole database as one unit, which is reread when its fingerprint changes."""

    accepts_urls = True
    supplied_fields = ("status", "url", "published events")

    def units(self, root: str) -> list[Unit]:
        if root != self.paths[0]:
            raise ValueError("a space can have only one TYPO3 database, because their ids would collide")
        with open_snapshot(root) as connection:
            return [Unit(root, root, TableReader(connection).compute_fingerprint(self.scan_context.now))]

    def read(self, unit: Unit, report: Report) -> None:
        from ebbtide.adapters.sources.typo3.mapper import SiteMapper

        # The snapshot is closed before mapping, because in SQLite it blocks the site's writes.
        with open_snapshot(unit.path) as connection:
            records_by_table = TableReader(connection).read_all_records()
        SiteMapper(records_by_table, self.scan_context.now, report).report_site(self._get_stored_publications())

    def _get_stored_publications(self) -> Iterable[tuple[str, float]]:
        """Return `(document_id, time)` for each `published` event that this source reported earlier."""
        claims = self.space.claims.get(self.kind, EMPTY_CLAIMS)
        published_code = self.space.predicates.find_codes([EVENT_PREFIX + "published"])[0]
        publications = claims.select_rows(claims.predicate == published_code)
        return zip(self.space.ids.decode(publications.thing), publications.value.tolist(), strict=True)
