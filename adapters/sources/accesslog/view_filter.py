"""Selects the requests that count as views, excluding crawlers and reloads."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from ebbtide.adapters.sources.accesslog.formats import MISSING_VALUES, ROBOTS_PATH, Request

_SESSION_TIMEOUT_SECONDS = 1800  # after this long without a request for a URL, a visitor's next one counts again
_MAX_USER_AGENT_LENGTH = 500
_USER_AGENT_CACHE_SIZE = 1 << 16
_BUILD_NUMBER = re.compile(r"(?<=\d\.\d)\d*(?:\.\d+)+")


def select_views(requests: Iterable[tuple[Request, bool]]) -> list[Request]:
    """Return the new requests that count as views, given `(request, is_new)` pairs in log order.

    A client without a user agent is treated as a crawler if it requests robots.txt.
    """
    views = []
    robots_txt_clients = set()
    last_time_by_session: dict[int, float] = {}
    for request, is_new in requests:
        if request.target == ROBOTS_PATH:
            robots_txt_clients.add(request.client)
        elif not _is_crawler(request.user_agent):
            session_key = hash(request[1:])  # every field except the time
            if is_new and abs(request.time - last_time_by_session.get(session_key, 0)) > _SESSION_TIMEOUT_SECONDS:
                views.append(request)
            last_time_by_session[session_key] = request.time
    return [view for view in views if view.user_agent not in MISSING_VALUES or view.client not in robots_txt_clients]


@lru_cache(_USER_AGENT_CACHE_SIZE)
def _is_crawler(user_agent: str) -> bool:
    if user_agent in MISSING_VALUES:
        return False
    # Detection is slow, and most user agents differ only in their build numbers, so those can share a cache entry.
    normalized_user_agent = _BUILD_NUMBER.sub(".0", user_agent[:_MAX_USER_AGENT_LENGTH])
    detect_crawler = _load_crawler_detector()
    return detect_crawler(normalized_user_agent)


@cache
def _load_crawler_detector() -> Callable[[str], bool]:
    from crawlerdetect import CrawlerDetect

    return lru_cache(_USER_AGENT_CACHE_SIZE)(CrawlerDetect().isCrawler)
