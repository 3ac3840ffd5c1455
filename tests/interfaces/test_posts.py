"""Pins the JSON output, CSV header and storage of `posts`."""

import json
import time

import pytest
from interfaces.snapshots import assert_snapshot
from support.filesystem import SECONDS_PER_DAY

POST_COUNT = 120
RATED_COUNT = 100


def build_tweet(index):
    """Return one entry of an X archive, whose like count and length vary with `index`."""
    created_at = time.strftime("%a %b %d %H:%M:%S +0000 %Y", time.gmtime(1.6e9 + SECONDS_PER_DAY * index))
    tweet = {
        "id_str": str(index),
        "created_at": created_at,
        "full_text": f"post {index}" + " word" * (index % 7),
        "favorite_count": str(index % 5),
        "retweet_count": "0",
    }
    return {"tweet": tweet}


def test_posts(recorder, cli, home_directory, write_file):
    pytest.importorskip("sklearn")
    tweets = [build_tweet(index) for index in range(POST_COUNT)]
    cli("init", "--yes", "--scenario", "social")
    cli("sources", "add", "posts", write_file("tweets.js", f"window.YTD.tweets.part0 = {json.dumps(tweets)}"))
    recorder.run_command("posts rate --export", home_directory / "ratings.csv")
    ratings = "".join(f"{index},{index % 5}\n" for index in range(RATED_COUNT))
    recorder.run_command("posts rate", write_file("rated.csv", f"id,rating\n{ratings}"))
    recorder.run_command("posts summary", "--top", POST_COUNT, "--seed", 1)
    cli("plan")
    recorder.run_command("posts evaluate")
    recorder.assert_snapshots("posts")
    assert_snapshot(
        "csv/posts_rate", (home_directory / "ratings.csv").read_text("utf-8-sig").splitlines()[0].split(",")
    )
