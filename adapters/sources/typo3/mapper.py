"""Maps the records of a TYPO3 site to things, relations and events.

Pages and news articles are the documents. Their translations, workspace versions and content elements are attributed
to the main record. Each page that has children or content outside a document also yields a *tree* collection.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from html import unescape
from urllib.parse import quote, unquote, urlsplit

from ebbtide.adapters.sources.report import Report, describe_read_error
from ebbtide.adapters.sources.typo3.tables import HISTORY_ACTION_ADD, NEWS_TABLE, Record, RecordsByTable

_PAGE_ID_PREFIX = "typo3:page/"
_NEWS_ID_PREFIX = "typo3:news/"
_CATEGORY_ID_PREFIX = "typo3:category/"
_TREE_ID_PREFIX = "typo3:tree/"

_DOKTYPE_SHORTCUT = 4
_DOKTYPE_MOUNT_POINT = 7
_DOKTYPE_SPACER = 199
_DOKTYPE_SYSFOLDER = 254
_DOKTYPE_RECYCLER = 255
_NON_DOCUMENT_DOKTYPES = (_DOKTYPE_SPACER, _DOKTYPE_SYSFOLDER, _DOKTYPE_RECYCLER)
_VERSION_STATE_MOVE_PLACEHOLDER = 3  # a value of `t3ver_state`
_FALLBACK_STORAGE_UID = 0  # holds the files outside all configured storages

_T3_LINK = re.compile(r"t3://(page|file|record)\?(?:identifier=(\w+)&(?:amp;)?)?uid=(\d+)")
_STORAGE_SETTING = re.compile(r'index="(basePath|pathType|baseUri)">\s*<value[^>]*>([^<]*)')


class SiteMapper:
    """Reports the records of one site, evaluating start and end times as of `now`."""

    def __init__(self, records_by_table: RecordsByTable, now: float, report: Report) -> None:
        self._records_by_table = records_by_table
        self._now = now
        self._report = report
        self._pages_by_uid = {page.uid: page for page in records_by_table["pages"] if not page.deleted}
        self._users_by_uid = {user.uid: user for user in records_by_table["be_users"]}
        self._titles_by_file_uid = {
            metadata.file: metadata.title
            for metadata in records_by_table["sys_file_metadata"]
            if not metadata.l10n_parent and not metadata.t3ver_wsid
        }
        self._base_urls_by_storage_uid: dict[int, str | None] = {_FALLBACK_STORAGE_UID: ""}
        for storage in records_by_table["sys_file_storage"]:
            self._base_urls_by_storage_uid[storage.uid] = _parse_storage_base_url(storage.configuration)

        # `_thing_ids[table][uid]` is the id of the thing to which a record is attributed.
        self._thing_ids: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._deleted_content_uids: set[int] = set()

        # These are keyed by document id.
        self._main_records: dict[str, Record] = {}
        self._publication_times: defaultdict[str, set[float]] = defaultdict(set)
        self._slugs: defaultdict[str, list[str]] = defaultdict(list)
        self._modification_times: dict[str, float] = {}
        self._formerly_visible_ids: set[str] = set()

        # These are collected without duplicates, and reported at the end.
        self._tree_page_uids: set[int] = set()
        self._names_by_person_id: dict[str, str] = {}
        self._links: dict[tuple[str, str, str], None] = {}  # an ordered set of (source id, relation, target id)
        # The key is (thing id, time, actor id), because one save writes a history entry for each affected record.
        self._usage_actions: dict[tuple[str, float, str], str] = {}

    def report_site(self, stored_publications: Iterable[tuple[str, float]]) -> None:
        """Report all records.

        Args:
            stored_publications: `(document_id, time)` for each publication that was reported earlier. They are
                reported again, because TYPO3 may have pruned its history.
        """
        self._assign_thing_ids("pages", _PAGE_ID_PREFIX)
        self._assign_thing_ids(NEWS_TABLE, _NEWS_ID_PREFIX)
        self._assign_thing_ids("sys_category", _CATEGORY_ID_PREFIX)
        self._process_table("sys_file", self._process_file)
        self._process_table("sys_file_metadata", self._process_file_metadata)
        self._process_table("pages", self._process_page)
        self._process_table(NEWS_TABLE, self._process_news_article)
        self._process_table("tt_content", self._process_content_element)
        self._process_table("sys_file_reference", self._process_file_reference)
        self._process_table("sys_category", self._process_category)
        self._process_table("sys_category_record_mm", self._process_category_assignment)
        self._process_table("sys_history", self._process_history_entry)
        for document_id, time in stored_publications:
            self._publication_times[document_id].add(time)

        hiding_page_uids = self._find_pages_with_hidden_children()
        for document_id, record in self._main_records.items():
            with self._report.record(document_id):
                is_hidden_by_ancestor = document_id.startswith(_PAGE_ID_PREFIX) and record.pid in hiding_page_uids
                self._report_document(document_id, record, is_hidden_by_ancestor)

        self._report_page_tree()
        for person_id, name in self._names_by_person_id.items():
            self._report.thing(person_id, "person", name=name)
        for source_id, relation, target_id in self._links:
            self._report.link(source_id, relation, target_id)
        for (thing_id, time, actor_id), action in self._usage_actions.items():
            self._report.event(thing_id, action, time, actor_id)

    def _assign_thing_ids(self, table: str, id_prefix: str) -> None:
        """Attribute each record of `table` to its main record: the live version in the default language."""
        records_by_uid = {record.uid: record for record in self._records_by_table[table] if not record.deleted}
        for uid, record in records_by_uid.items():
            live_record = records_by_uid.get(record.t3ver_oid or uid)
            if not live_record:
                continue
            main_record = records_by_uid.get(live_record.l10n_parent or live_record.uid)
            if not main_record or getattr(main_record, "t3ver_state", 0) == _VERSION_STATE_MOVE_PLACEHOLDER:
                continue
            if table == "pages" and main_record.doktype in _NON_DOCUMENT_DOKTYPES:
                continue
            thing_id = f"{id_prefix}{main_record.uid}"
            self._thing_ids[table][uid] = thing_id
            if table != "sys_category":
                self._main_records[thing_id] = main_record

    def _process_table(self, table: str, process_record: Callable[[Record], None]) -> None:
        """Call `process_record` for each record of `table`, and report those with invalid values as skipped."""
        for record in self._records_by_table[table]:
            try:
                process_record(record)
            except (TypeError, ValueError, AttributeError) as error:
                self._report.skip(f"{table} {record[0]}", describe_read_error(error))

    def _process_file(self, file: Record) -> None:
        if file.missing:
            return
        file_id = f"typo3:file/{file.uid}"
        size = float(file.size)
        creation_time = float(file.creation_date)
        modification_time = float(file.modification_date)
        base_url = self._base_urls_by_storage_uid.get(file.storage)
        url = None if base_url is None else quote(f"{base_url}/{file.identifier.lstrip('/')}")
        kind = "image" if file.mime_type.startswith("image/") else "file"
        self._report.thing(
            file_id, kind, name=file.name, title=self._titles_by_file_uid.get(file.uid), url=url, size=size
        )
        # Copying a file to a new server gives it a creation time after its last modification.
        earliest_time = min(filter(None, (creation_time, modification_time)), default=None)
        self._report.describe(file_id, created=earliest_time, modified=modification_time or None)
        self._thing_ids["sys_file"][file.uid] = file_id

    def _process_file_metadata(self, metadata: Record) -> None:
        if file_id := self._thing_ids["sys_file"].get(metadata.file):
            self._thing_ids["sys_file_metadata"][metadata.uid] = file_id
            self._add_link(file_id, "author", self._register_user(metadata.cruser_id))

    def _process_page(self, page: Record) -> None:
        page_id = self._thing_ids["pages"].get(page.uid)
        if not page_id:
            return
        if page.slug and not page.t3ver_oid:
            if page.l10n_parent:
                self._slugs[page_id].append(quote(page.slug))
            else:
                self._slugs[page_id].insert(0, quote(page.slug))  # the default language comes first
        self._add_link(page_id, "links_to", self._thing_ids["pages"].get(_get_displayed_page_uid(page)))
        self._attribute_record(page_id, page, page.link or page.url)  # TYPO3 14 replaces `url` with `link`

    def _process_news_article(self, article: Record) -> None:
        if article_id := self._thing_ids[NEWS_TABLE].get(article.uid):
            self._attribute_record(article_id, article, f"{article.bodytext} {article.internalurl}")

    def _process_content_element(self, element: Record) -> None:
        owner_id = self._thing_ids[NEWS_TABLE].get(element.tx_news_related_news) or self._register_container(
            element.pid
        )
        if not owner_id:
            return
        self._thing_ids["tt_content"][element.uid] = owner_id
        if element.deleted:
            self._deleted_content_uids.add(element.uid)
        else:
            self._attribute_record(owner_id, element, f"{element.bodytext} {element.header_link}")

    def _attribute_record(self, thing_id: str, record: Record, text_with_links: str) -> None:
        """Attribute the links, the creator and the modification time of `record` to `thing_id`."""
        self._add_text_links(thing_id, text_with_links)
        self._add_link(thing_id, "author", self._register_user(record.cruser_id))
        self._modification_times[thing_id] = max(self._modification_times.get(thing_id, 0), float(record.tstamp))

    def _add_text_links(self, source_id: str, text: str) -> None:
        for link_type, record_identifier, uid in _T3_LINK.findall(text):
            if link_type == "page":
                table = "pages"
            elif link_type == "file":
                table = "sys_file"
            elif "news" in record_identifier:
                table = NEWS_TABLE
            else:
                continue
            self._add_link(source_id, "links_to", self._thing_ids[table].get(int(uid)))

    def _process_file_reference(self, reference: Record) -> None:
        if reference.deleted or self._refers_to_deleted_content(reference):
            return
        if reference.tablenames in ("pages", "tt_content", NEWS_TABLE):
            owner_id = self._thing_ids[reference.tablenames].get(reference.uid_foreign)
        else:  # the record of another extension displays its files on the page that stores it
            owner_id = self._register_container(reference.pid)
        file_id = self._thing_ids["sys_file"].get(reference.uid_local)
        if owner_id and file_id:
            self._add_link(file_id, "attached_to", owner_id)
            self._add_text_links(owner_id, reference.link)

    def _process_category(self, category: Record) -> None:
        category_id = self._thing_ids["sys_category"].get(category.uid)
        if category_id and not category.l10n_parent and not category.t3ver_oid:
            self._report.thing(category_id, "topic", name=category.title)

    def _process_category_assignment(self, assignment: Record) -> None:
        if assignment.tablenames == "sys_category" or self._refers_to_deleted_content(assignment):
            return
        if thing_id := self._thing_ids[assignment.tablenames].get(assignment.uid_foreign):
            self._add_link(thing_id, "topic", self._thing_ids["sys_category"].get(assignment.uid_local))

    def _refers_to_deleted_content(self, join_record: Record) -> bool:
        return join_record.tablenames == "tt_content" and join_record.uid_foreign in self._deleted_content_uids

    def _process_history_entry(self, entry: Record) -> None:
        thing_id = self._thing_ids[entry.tablename].get(entry.recuid)
        if not thing_id or entry.tablename == "sys_category":
            return
        time = float(entry.tstamp)
        actor_id = self._register_user(entry.userid) if entry.usertype == "BE" else ""  # BE is a back-end user
        is_main_record = entry.tablename in ("pages", NEWS_TABLE) and self._main_records[thing_id].uid == entry.recuid
        is_insertion = entry.actiontype == HISTORY_ACTION_ADD
        is_added_by_indexer = is_insertion and entry.tablename == "sys_file_metadata"
        if is_insertion:
            self._add_link(thing_id, "author", actor_id)
        if is_insertion and (is_main_record or entry.tablename == "sys_file"):
            self._usage_actions[thing_id, time, actor_id] = "create"
        elif not is_added_by_indexer:
            self._usage_actions.setdefault((thing_id, time, actor_id), "edit")
        if is_main_record and not entry.workspace and '"hidden"' in entry.history_data:
            self._record_visibility_change(thing_id, time, entry.history_data)

    def _record_visibility_change(self, document_id: str, time: float, history_json: str) -> None:
        change = json.loads(history_json)
        old_hidden = str((change.get("oldRecord") or {}).get("hidden"))
        new_hidden = str((change.get("newRecord") or {}).get("hidden"))
        if old_hidden == "1" and new_hidden == "0":
            self._publication_times[document_id].add(time)
        elif old_hidden == "0" and new_hidden == "1":
            self._formerly_visible_ids.add(document_id)

    def _report_document(self, document_id: str, record: Record, is_hidden_by_ancestor: bool) -> None:
        is_news = document_id.startswith(_NEWS_ID_PREFIX)
        is_released = not (record.hidden or record.t3ver_wsid or is_hidden_by_ancestor or record.starttime > self._now)
        status = "published" if is_released and not self._has_expired(record) else "draft"
        creation_time = record.datetime if is_news and record.datetime else record.crdate
        self._report.thing(document_id, "page", name=record.title, status=status, created=creation_time or None)
        self._report.describe(document_id, modified=self._modification_times.get(document_id) or None)
        if is_news:
            self._report.describe(document_id, type="news")
        else:
            urls = [*dict.fromkeys(self._slugs[document_id]), f"/index.php?id={record.uid}"]
            self._report.describe(document_id, url=" ".join(urls))
        if record.keywords:
            self._report.describe(document_id, tags=record.keywords.split(","))

        publication_times = self._publication_times[document_id]
        if not publication_times and (is_released or document_id in self._formerly_visible_ids):
            estimated_time = max(record.crdate, record.starttime) or record.tstamp or self._now
            publication_times.add(min(estimated_time, self._now))
        for time in sorted(publication_times):
            self._report.event(document_id, "published", time)

        if "@" in record.author_email:
            author_id = record.author_email.strip().lower()
            self._names_by_person_id.setdefault(author_id, record.author)
            self._add_link(document_id, "author", author_id)
        if record.pid:
            self._add_link(document_id, "part_of", self._register_tree(record.pid))

    def _has_expired(self, record: Record) -> bool:
        return bool(0 < record.endtime <= self._now)

    def _find_pages_with_hidden_children(self) -> set[int]:
        """Return the uids of the pages that hide their subpages, and of all their descendants."""
        child_uids_by_parent = defaultdict(list)
        for page in self._pages_by_uid.values():
            child_uids_by_parent[page.pid].append(page.uid)
        queue = [page.uid for page in self._pages_by_uid.values() if self._hides_subpages(page)]
        visited_uids = set(queue)
        for uid in queue:
            new_uids = [child_uid for child_uid in child_uids_by_parent[uid] if child_uid not in visited_uids]
            queue += new_uids
            visited_uids.update(new_uids)
        return visited_uids

    def _hides_subpages(self, page: Record) -> bool:
        if page.doktype == _DOKTYPE_RECYCLER:
            return True
        if page.extendToSubpages:
            with suppress(TypeError):  # `_report_document` reports the invalid value
                return bool(page.hidden or page.starttime > self._now or self._has_expired(page))
        return False

    def _register_container(self, page_uid: int) -> str | None:
        """Return the id of the page's document or, if it is not a document, register its tree collection.

        Content in a sysfolder, such as a footer, is in use although it is on no page.
        """
        return self._thing_ids["pages"].get(page_uid) or self._register_tree(page_uid)

    def _register_tree(self, page_uid: int) -> str | None:
        """Register the tree collection of a page and return its id, or None if there is no such page. 0 is the root."""
        if page_uid and page_uid not in self._pages_by_uid:
            return None
        self._tree_page_uids.add(page_uid)
        return f"{_TREE_ID_PREFIX}{page_uid}"

    def _register_user(self, user_uid: int) -> str:
        """Register a back-end user as a person and return the person's id, or "" if there is no such user."""
        user = self._users_by_uid.get(user_uid)
        if not user:
            return ""
        person_id: str = user.email.strip().lower() if "@" in user.email else f"typo3:user/{user.username}"
        self._names_by_person_id[person_id] = user.realName or user.username
        return person_id

    def _add_link(self, source_id: str, relation: str, target_id: str | None) -> None:
        if target_id:
            self._links[source_id, relation, target_id] = None

    def _report_page_tree(self) -> None:
        """Report the registered tree collections and those of all their ancestors."""
        queue = sorted(self._tree_page_uids)
        visited_uids = set(queue)
        for uid in queue:
            page = self._pages_by_uid.get(uid)
            parent_uid = page.pid if page and page.pid in self._pages_by_uid else None
            parent_id = f"{_TREE_ID_PREFIX}{parent_uid}" if parent_uid else None
            name = page.title if page else "TYPO3"
            self._report.thing(f"{_TREE_ID_PREFIX}{uid}", "collection", name=name, part_of=parent_id)
            if parent_uid and parent_uid not in visited_uids:
                visited_uids.add(parent_uid)
                queue.append(parent_uid)


def _get_displayed_page_uid(page: Record) -> int:
    """Return the uid of the other page whose content `page` displays, or 0 if there is none."""
    if page.doktype == _DOKTYPE_SHORTCUT:
        uid: int = page.shortcut
    elif page.doktype == _DOKTYPE_MOUNT_POINT:
        uid = page.mount_pid
    else:
        uid = page.content_from_pid
    return uid


def _parse_storage_base_url(configuration: str) -> str | None:
    """Return the URL path under which a storage's files are served, or None if they are not served.

    `configuration` is FlexForm XML. Only three plain values are needed, so no XML parser is used.
    """
    settings = {name: unescape(value).strip() for name, value in _STORAGE_SETTING.findall(str(configuration))}
    if settings.get("baseUri"):
        path = unquote(urlsplit(settings["baseUri"]).path)
    elif "basePath" in settings and settings.get("pathType") != "absolute":
        path = settings["basePath"]
    else:
        return None
    return f"/{path.strip('/')}".rstrip("/")
