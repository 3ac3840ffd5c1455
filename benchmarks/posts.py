"""Compares reading and ranking a social media archive with `json.load` of its file."""

import argparse
import json
import random
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from timing import call_in_subprocess, create_scratch_directory, report_speedup, run_command, run_ebbtide

FIRST_TWEET_ID = 10**17

_VOCABULARY = [
    f"{stem}{suffix}" for stem in ("walk", "sea", "grün", "cod", "tea", "rain") for suffix in ("", "s", "ing", "er")
]
_FIRST_POST_TIME = 1.3e9
_ARCHIVE_SPAN_SECONDS = 4e8
_POSTS_PER_LINK = 3
_SMALL_ARCHIVE_POST_COUNT = 20  # So few posts measure only the start-up time.
_RUN_COUNT = 2

# Takes a path and the length of the prefix before the JSON, and prints the seconds that `json.load` takes.
_JSON_LOAD_SCRIPT = """
import json, sys, time
with open(sys.argv[1]) as file:
    file.read(int(sys.argv[2]))
    start_time = time.perf_counter()
    json.load(file)
    print(time.perf_counter() - start_time)
"""


def generate_reaction_count(rng: random.Random, pareto_shape: float) -> int:
    return int(rng.paretovariate(pareto_shape)) - 1


def generate_mention(rng: random.Random) -> dict:
    user_id = str(int(3000 * rng.random() ** 3))
    name = f"user{user_id}"
    return {"name": name, "screen_name": name, "indices": ["0", "9"], "id_str": user_id, "id": user_id}


def generate_tweet(index: int, text: str, timestamp: int, rng: random.Random) -> dict:
    mention_count = rng.choice([0, 0, 1, 1, 2])
    mentions = [generate_mention(rng) for _ in range(mention_count)]
    links = []
    full_text = text
    if index % _POSTS_PER_LINK == 0:
        short_url = f"https://t.co/{index:x}"
        link = {
            "url": short_url,
            "expanded_url": f"https://example.org/{index}",
            "indices": ["1", "9"],
            "display_url": "example.org",
        }
        links.append(link)
        full_text += f" {short_url}"

    tweet_id = str(FIRST_TWEET_ID + index)
    tweet = {
        "retweeted": False,
        "source": '<a href="https://example.org/app" rel="nofollow">An app</a>',
        "entities": {"hashtags": [], "symbols": [], "user_mentions": mentions, "urls": links},
        "display_text_range": ["0", str(len(text))],
        "favorite_count": str(generate_reaction_count(rng, pareto_shape=1.2)),
        "id_str": tweet_id,
        "truncated": False,
        "retweet_count": str(generate_reaction_count(rng, pareto_shape=2)),
        "id": tweet_id,
        "created_at": time.strftime("%a %b %d %H:%M:%S +0000 %Y", time.gmtime(timestamp)),
        "favorited": False,
    }
    if mentions:
        tweet["in_reply_to_status_id_str"] = str(FIRST_TWEET_ID + index // 2)
    return {"tweet": tweet | {"full_text": full_text, "lang": "en"}}


def generate_mastodon_post(index: int, text: str, timestamp: int, rng: random.Random) -> dict:
    user_url = "https://toot.example/users/ann"
    status_url = f"{user_url}/statuses/{index}"
    replies_url = f"{status_url}/replies"
    common_fields = {
        "published": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(timestamp)),
        "cc": [f"{user_url}/followers"],
        "to": ["https://www.w3.org/ns/activitystreams#Public"],
    }
    replies_page = {"type": "CollectionPage", "next": f"{replies_url}?page=true", "partOf": replies_url, "items": []}
    status: dict[str, object] = {
        "id": status_url,
        "type": "Note",
        "summary": None,
        "inReplyTo": None,
        "url": f"https://toot.example/@ann/{index}",
        "attributedTo": user_url,
        "sensitive": False,
        "atomUri": status_url,
        "conversation": f"tag:toot.example:{index}",
        "content": f"<p>{text}</p>",
        "contentMap": {"en": f"<p>{text}</p>"},
        "attachment": [],
        "tag": [],
        "replies": {"id": replies_url, "type": "Collection", "first": replies_page},
        **common_fields,
    }
    for reaction in ("likes", "shares"):
        reaction_count = generate_reaction_count(rng, pareto_shape=1.5)
        status[reaction] = {"id": f"{status_url}/{reaction}", "type": "Collection", "totalItems": reaction_count}
    return {"id": f"{status_url}/activity", "type": "Create", "actor": user_url, "object": status, **common_fields}


def generate_facebook_post(index: int, text: str, timestamp: int, rng: random.Random) -> dict:
    attachments = []
    if index % _POSTS_PER_LINK == 0:
        attachments.append({"data": [{"external_context": {"url": f"https://example.org/{index}"}}]})
    misencoded_text = text.encode().decode("latin-1")  # Facebook exports each UTF-8 byte as a character.
    return {
        "timestamp": timestamp,
        "attachments": attachments,
        "data": [{"post": misencoded_text}, {"update_timestamp": timestamp}],
        "title": "Ann updated her status.",
    }


class ArchiveFormat(NamedTuple):
    generate_post: Callable[[int, str, int, random.Random], dict]
    serialize_posts: Callable[[list[dict]], str]
    prefix: str = ""  # the text before the JSON


_FORMATS_BY_FILE_NAME = {
    "tweets.js": ArchiveFormat(
        generate_tweet, partial(json.dumps, indent=2, ensure_ascii=False), prefix="window.YTD.tweets.part0 = "
    ),
    "outbox.json": ArchiveFormat(
        generate_mastodon_post, lambda posts: json.dumps({"orderedItems": posts}, ensure_ascii=False)
    ),
    "your_posts_1.json": ArchiveFormat(generate_facebook_post, partial(json.dumps, indent=2)),
}


def write_archive(path: Path, post_count: int) -> None:
    """Write random posts in the format that the file name of `path` indicates."""
    archive_format = _FORMATS_BY_FILE_NAME[path.name]
    rng = random.Random(1)
    posts = []
    for index in range(post_count):
        text = " ".join(rng.choices(_VOCABULARY, k=rng.randint(2, 40)))
        timestamp = int(_FIRST_POST_TIME + _ARCHIVE_SPAN_SECONDS * index / post_count)
        posts.append(archive_format.generate_post(index, text, timestamp, rng))
    path.write_text(archive_format.prefix + archive_format.serialize_posts(posts))


def measure_json_load(scratch_directory: Path, archive_path: Path) -> float:
    """Return the seconds that `json.load` takes in a new process, excluding the start of Python."""
    prefix_length = len(_FORMATS_BY_FILE_NAME[archive_path.name].prefix)
    stdout_path = scratch_directory / "stdout"
    run_command(
        scratch_directory, sys.executable, "-c", _JSON_LOAD_SCRIPT, archive_path, prefix_length, stdout_path=stdout_path
    )
    return float(stdout_path.read_text())


def benchmark_archive(scratch_directory: Path, file_name: str, post_count: int) -> None:
    archive_path = scratch_directory / file_name
    call_in_subprocess(write_archive, archive_path, post_count)
    json_load_seconds = min(measure_json_load(scratch_directory, archive_path) for _ in range(_RUN_COUNT))
    summary = run_ebbtide(scratch_directory, "posts", "summary", archive_path, run_count=_RUN_COUNT)
    file_megabytes = archive_path.stat().st_size / 1e6
    label = f"{file_name}, {post_count:,} posts in {file_megabytes:.0f} MB: summary ({summary.peak_megabytes:.0f} MB)"
    report_speedup(label, summary.seconds, "json.load", json_load_seconds, target_speedup=0.2)

    small_archive_path = scratch_directory / "small" / file_name
    small_archive_path.parent.mkdir()
    write_archive(small_archive_path, _SMALL_ARCHIVE_POST_COUNT)
    small_summary = run_ebbtide(scratch_directory, "posts", "summary", small_archive_path, run_count=_RUN_COUNT)
    label = f"  minus the time for {_SMALL_ARCHIVE_POST_COUNT} posts"
    report_speedup(label, summary.seconds - small_summary.seconds, "json.load", json_load_seconds, target_speedup=0.2)

    run_ebbtide(scratch_directory, "sources", "add", "posts", archive_path)
    first_plan = run_ebbtide(scratch_directory, "plan")
    second_plan = run_ebbtide(scratch_directory, "plan")
    print(f"  plan: {first_plan.seconds:.1f} s, then {second_plan.seconds:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("post_count", nargs="?", type=int, default=100_000)
    arguments = parser.parse_args()

    for file_name in _FORMATS_BY_FILE_NAME:
        with create_scratch_directory() as scratch_directory:
            benchmark_archive(scratch_directory, file_name, arguments.post_count)


if __name__ == "__main__":
    main()
