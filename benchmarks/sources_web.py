"""Times the sources `dokuwiki` and `access-log`, and measures the recall of the search for similar texts."""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from source_timing import SourceSpec, benchmark_source

from ebbtide.adapters.sources.dokuwiki.similarity import (
    MAX_NEIGHBOURS,
    MIN_COSINE,
    compute_tf_idf_vectors,
    find_nearest_neighbours,
)

_START_TIME = 1_700_000_000
_ZIPF_EXPONENT = 1.2
_TEXTS_PER_TOPIC = 20
_LINK_MULTIPLIERS = (3, 5, 7, 11, 13)
_REVISIONS_PER_PAGE = 10
_REVISION_INTERVAL_SECONDS = 9000

_LOGGED_PAGE_COUNT = 2000
_REQUEST_INTERVAL_SECONDS = 20
_REQUESTS_PER_VISITOR = 50  # Every visitor has a different user agent.
_REQUESTS_PER_CRAWLER_REQUEST = 5
_BROWSER_USER_AGENT_TEMPLATE = (
    "Mozilla/5.0 (Linux; Android 14; M{model}) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/120.0.{build}.1 Safari/537.36"
)
_CRAWLER_USER_AGENT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"

_MAX_RECALL_SAMPLES = 300
_COSINE_TOLERANCE = 0.0006  # The reported cosines are rounded to three decimals.


def encode_as_word(number: int) -> str:
    """Return `number` as four letters in base 26."""
    return "".join(ascii_lowercase[number // 26**position % 26] for position in range(4))


_VOCABULARY = np.array([encode_as_word(number) for number in range(100_000)])


def format_page_id(index: int) -> str:
    return f"area{index % 10}:team{index % 70}:page{index}"


def generate_texts(text_count: int) -> Iterator[str]:
    """Yield texts of about 500 Zipf-distributed words, a third of which come from one of many topics."""
    rng = np.random.default_rng(0)
    for _ in range(text_count):
        word_ranks = rng.zipf(_ZIPF_EXPONENT, size=rng.integers(50, 950))
        topic_offset = 1000 + 97 * rng.integers(text_count // _TEXTS_PER_TOPIC)
        word_ranks[::3] += topic_offset
        yield " ".join(_VOCABULARY[word_ranks % len(_VOCABULARY)].tolist())


def format_changelog(page_index: int) -> str:
    lines = []
    for revision in range(_REVISIONS_PER_PAGE):
        timestamp = _START_TIME + page_index + _REVISION_INTERVAL_SECONDS * revision
        change_type = "C" if revision == 0 else "E"  # created or edited
        lines.append(f"{timestamp}\t192.0.2.1\t{change_type}\t{format_page_id(page_index)}\tuser{revision}\t\t\n")
    return "".join(lines)


def write_wiki(directory: Path, page_count: int) -> list[SourceSpec]:
    for index, text in enumerate(generate_texts(page_count)):
        linked_ids = [format_page_id((index * multiplier + 1) % page_count) for multiplier in _LINK_MULTIPLIERS]
        links_text = "".join(f"  * [[{page_id}|more]]\n" for page_id in linked_ids)
        relative_path = format_page_id(index).replace(":", "/")
        contents_by_path = {
            directory / f"pages/{relative_path}.txt": f"{text}\n{links_text}",
            directory / f"meta/{relative_path}.changes": format_changelog(index),
        }
        for path, content in contents_by_path.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
    return [SourceSpec("dokuwiki", directory)]


def format_log_line(line_index: int, page_index: int, visitor_index: int) -> str:
    """Return a request in the combined log format. Every second request is for an image rather than a page."""
    timestamp = _START_TIME + _REQUEST_INTERVAL_SECONDS * line_index
    time_text = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(timestamp))
    if line_index % 2 == 0:
        url_path = f"/lib/tpl/images/{page_index % 20}.png"
    else:
        url_path = f"/doku.php?id={format_page_id(page_index)}"
    if line_index % _REQUESTS_PER_CRAWLER_REQUEST == 0:
        user_agent = _CRAWLER_USER_AGENT
    else:
        user_agent = _BROWSER_USER_AGENT_TEMPLATE.format(model=visitor_index % 500, build=visitor_index)
    ip_address = f"10.0.{visitor_index // 256}.{visitor_index % 256}"
    return f'{ip_address} - - [{time_text}] "GET {url_path} HTTP/1.1" 200 5120 "-" "{user_agent}"\n'


def write_access_log(directory: Path, line_count: int) -> list[SourceSpec]:
    """Write an access log, and the wiki to which it refers."""
    rng = np.random.default_rng(0)
    page_indices = (rng.zipf(_ZIPF_EXPONENT, size=line_count) % _LOGGED_PAGE_COUNT).tolist()
    visitor_indices = rng.integers(line_count // _REQUESTS_PER_VISITOR, size=line_count).tolist()
    log_path = directory / "access.log"
    with open(log_path, "w") as file:
        for line_index in range(line_count):
            file.write(format_log_line(line_index, page_indices[line_index], visitor_indices[line_index]))
    wiki_sources = write_wiki(directory / "wiki", _LOGGED_PAGE_COUNT)
    return [*wiki_sources, SourceSpec("access-log", log_path)]


def benchmark_recall(label: str, texts: list[str]) -> None:
    """Compare the approximate neighbours of a sample of `texts` with an exhaustive search. A tie counts as a hit."""
    approximate_cosines = defaultdict(list)
    for text_index, _, cosine in find_nearest_neighbours(texts):
        approximate_cosines[text_index].append(cosine)

    # The sparse vectors are concatenated, with one entry for each term of each text.
    vectors, vocabulary_size = compute_tf_idf_vectors(texts)
    entry_terms = np.concatenate([terms for terms, _ in vectors])
    entry_weights = np.concatenate([weights for _, weights in vectors])
    entry_text_indices = np.arange(len(texts)).repeat([len(terms) for terms, _ in vectors])

    hit_count = 0
    expected_count = 0
    sample_step = len(texts) // _MAX_RECALL_SAMPLES + 1
    for text_index in range(0, len(texts), sample_step):
        terms, weights = vectors[text_index]
        dense_vector = np.zeros(vocabulary_size)
        dense_vector[terms] = weights
        products = dense_vector[entry_terms] * entry_weights
        cosines = np.bincount(entry_text_indices, weights=products, minlength=len(texts))
        cosines = np.delete(cosines, text_index)
        exact_cosines = np.sort(cosines[cosines >= MIN_COSINE])[-MAX_NEIGHBOURS:]
        if len(exact_cosines) > 0:
            hit_threshold = exact_cosines[0] - _COSINE_TOLERANCE
            hit_count += sum(1 for cosine in approximate_cosines[text_index] if cosine > hit_threshold)
            expected_count += len(exact_cosines)
    print(
        f"similar texts, {len(texts):,} {label}: "
        f"{hit_count:,} of {expected_count:,} found ({hit_count / expected_count:.1%})",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directories", nargs="*", type=Path, help="only measure recall, on the *.txt files in these directories"
    )
    directories = parser.parse_args().directories

    if directories:
        for directory in directories:
            texts = [path.read_text(errors="replace") for path in sorted(directory.rglob("*.txt"))]
            benchmark_recall(f"in {directory}", texts)
    else:
        benchmark_source("dokuwiki", write_wiki, base_count=2000, item_label="pages")
        benchmark_source("access-log", write_access_log, base_count=100_000, item_label="lines")
        for text_count in (2000, 20_000):
            benchmark_recall("generated pages", list(generate_texts(text_count)))


if __name__ == "__main__":
    main()
