"""Tests parsing social network archives, and preserving their posts."""

import json
import zipfile

import pytest
from support.document_tree import read_digests
from support.filesystem import create_jpeg

from ebbtide.adapters.sources.posts import archive


@pytest.fixture
def x_files(archives):
    """Return the files of an X archive: a photo, a link, a retweet, an edit, a long post, a reply and a deletion."""
    photo_entities = {"media": [{"url": "https://t.co/p", "type": "photo"}]}
    link_entities = {"urls": [{"url": "https://t.co/a", "expanded_url": "https://example.org/?a&b"}]}
    mention_entities = {"user_mentions": [{"screen_name": "Bo", "name": "Bo Li", "id_str": "77"}]}
    edit_info = {"initial": {"editTweetIds": ["4", "5"]}}
    tweets = [
        archives.build_tweet(1, "At sea https://t.co/p", likes=40, extended_entities=photo_entities),
        archives.build_tweet(2, "Q&amp;A &amp;lt; https://t.co/a", likes=2, entities=link_entities),
        archives.build_tweet(3, "RT @bo: half an emoji \ud83d", retweet_count="900"),
        archives.build_tweet(4, "tpyo", edit_info=edit_info),
        archives.build_tweet(5, "typo", edit_info=edit_info),
        archives.build_tweet(6, "A long story that… https://t.co/l", day_offset=1),
    ]
    reply = archives.build_tweet(7, "@bo yes", in_reply_to_status_id_str="1", entities=mention_entities)
    long_text = "A long story that goes on" + " and on" * 300
    note_tweet = {"createdAt": "2020-09-14T12:26:41.000Z", "core": {"text": long_text}}
    return {
        "data/tweets.js": archives.format_x_script("tweets", tweets),
        "data/tweets-part1.js": archives.format_x_script("tweets", [reply]),
        "data/deleted-tweets.js": archives.format_x_script("deleted_tweets", [archives.build_tweet(8)]),
        "data/note-tweet.js": archives.format_x_script("note_tweet", [{"noteTweet": note_tweet}]),
        "data/account.js": archives.format_x_script("account", [{"account": {"username": "Ann"}}]),
        "data/follower.js": archives.format_x_script("follower", [{"follower": {"accountId": "77"}}]),
        "data/following.js": archives.format_x_script("following", [{"following": {"accountId": "77"}}]),
        "data/tweets_media/1-sea.jpg": create_jpeg(),
    }


@pytest.mark.parametrize("archive_name", ["archive.zip", "unpacked"])
def test_x_archive(archives, x_files, archive_name, cli):
    archive_path = archives.add_source(x_files, name=archive_name)

    posts = archives.run_summary()
    assert {post_id: post["text"][:40] for post_id, post in posts.items()} == {
        "1": "At sea",
        "2": "Q&A &lt; https://example.org/?a&b",
        "5": "typo",
        "6": "A long story that goes on and on and on ",
        "7": "@bo yes",
    }
    assert posts["1"]["type"] == "photo"
    assert posts["1"]["likes"] == 40
    assert posts["1"]["comments"] is None
    assert posts["1"]["time"] == "2020-09-13T12:26:40Z"
    assert len(posts["6"]["text"]) > 2000

    plan = archives.create_plan()
    assert plan["1"]["category"] == "gold"
    assert plan["1-sea.jpg"]["category"] == "gold"
    assert plan["3"]["category"] == "bronze"
    assert "40 likes (usually" in cli("explain", archive_path / "1").unwrapped_stdout
    assert "with Bo Li" in cli("explain", archive_path / "7").unwrapped_stdout


def test_mastodon_archive(archives, cli):
    image = {"url": "/bucket/media_attachments/files/1/a.jpg", "mediaType": "image/jpeg", "name": "A lake"}
    html = "<p>a &amp; b<br>c</p><p>d</p>"
    public_post = archives.build_toot(1, html, summary="food", likes={"totalItems": 3}, attachment=[image])
    poll = archives.build_toot(2, to=[f"{archives.actor_url}/followers"], oneOf=[{"name": "yes"}, {"name": "no"}])
    direct_message = archives.build_toot(3, "<p>a secret</p>", to=["https://toot.example/users/bo"])
    boost = {
        "type": "Announce",
        "id": f"{archives.actor_url}/statuses/4/activity",
        "published": "2024-05-02T10:00:00Z",
        "object": "https://other.example/9",
    }
    invalid_activity = {"type": "Create", "object": {"id": "broken"}}
    outbox = archives.format_outbox([public_post, poll, direct_message, boost, invalid_activity])
    archives.add_source({"outbox.json": outbox, "media_attachments/files/1/a.jpg": create_jpeg()})

    posts = archives.run_summary()
    assert {post_id: (post["text"], post["likes"], post["audience"]) for post_id, post in posts.items()} == {
        "1": ("food\na & b\nc\n\nd", 3, "public"),
        "2": ("hello\n• yes\n• no", None, "followers"),
    }
    assert set(archives.create_plan()) == {"1", "2", "3", "4", "a.jpg"}
    result = cli("plan")
    assert "skipped 1 damaged record" in result.stderr + result.stdout


@pytest.mark.parametrize("wrap_posts", [list, lambda posts: {"status_updates": posts}], ids=["list", "object"])
def test_facebook_archive(archives, wrap_posts, home_directory, cli):
    text = "Grüße aus Łódź 😀 #RememberMe"
    mojibake = text.encode().decode("latin-1")
    (home_directory / "secret.jpg").write_bytes(create_jpeg())
    attachments = [{"data": [{"media": {"uri": uri}}]} for uri in ("activity/posts/media/1.jpg", "../../secret.jpg")]
    posts = [
        {"timestamp": 1500000000, "data": [{"post": mojibake}], "attachments": attachments, "tags": [{"name": "Bo"}]},
        {"timestamp": 1500000000, "data": [{"post": "déjà vu"}], "tags": ["Bo"]},
        {"timestamp": 1400000000, "attachments": [{"data": [{"life_event": {"title": "Moved"}}]}]},
    ]
    files = {
        "activity/posts/your_posts__check_ins__photos_and_videos_1.json": json.dumps(wrap_posts(posts)),
        "activity/posts/media/1.jpg": create_jpeg(),
    }
    archives.add_source(files, name="facebook")

    result = cli("posts", "summary", "--method", "likes", "--json")
    assert {record["text"] for record in result.records} == {text, "déjà vu", "Moved"}
    assert {record["likes"] for record in result.records} == {None}
    assert "no like count for 3 posts" in result.stderr
    assert list(archives.run_summary("--method", "tagged")) == ["1500000000"]
    assert set(archives.create_plan()) == {"1500000000", "1500000000-2", "1400000000", "1.jpg"}


def test_single_post_with_negative_timestamp(archives):
    archive_path = archives.write_archive({"your_posts_1.json": json.dumps({"timestamp": -200000000, "title": None})})
    [post] = archives.run_summary(archive_path).values()
    assert post["time"].startswith("1963")


def test_two_archives_in_one_directory_are_rejected(archives, x_files, cli):
    directory = archives.write_archive(x_files | {"other/outbox.json": archives.format_outbox([])}, name="both")
    assert "add each on its own" in cli("posts", "summary", directory, expect=2).stderr


def test_real_x_archive(shared_directory, archives, cli):
    script_path = shared_directory / "data/formats/twitter/tweet.js"
    tweets = [record["tweet"] for record in archives.parse_x_script(script_path.read_text())]
    expected_like_counts = sorted((int(tweet["favorite_count"]) for tweet in tweets), reverse=True)[:10]

    most_liked_posts = archives.run_summary(script_path, "--method", "likes", "--top", 10)
    assert [post["likes"] for post in most_liked_posts.values()] == expected_like_counts

    cli("sources", "add", "posts", script_path)
    plan = archives.create_plan()
    assert set(plan) == {tweet["id_str"] for tweet in tweets}
    assert {decision["category"] for decision in plan.values()} == {"gold", "silver", "bronze"}


@pytest.mark.parametrize(
    ("file_name", "content", "expected_error"),
    [
        ("tweets.js", b'window.YTD.tweets.part0 = [{"tweet": {"id_str": "1", "full', "tweets.js: it is truncated"),
        ("a.zip", b"PK\x03\x04" + bytes(100), "the zip is truncated"),
        ("a.tar.gz", b"\x1f\x8b\x08", "unpack it"),
        ("notes.txt", b"hello", "no archive of X, Mastodon or Facebook"),
        ("outbox.json", b'{"orderedItems": [1]}', "outbox.json, post 1"),
        ("outbox.json", b"[" * 100_000, "outbox.json"),
        ("your_posts_1.html", b"<html>", "in the format JSON"),
    ],
    ids=["truncated-script", "truncated-zip", "tarball", "unknown-format", "invalid-post", "deep-nesting", "html"],
)
def test_invalid_archive_error_names_file_and_cause(home_directory, cli, file_name, content, expected_error):
    archive_path = home_directory / file_name
    archive_path.write_bytes(content)
    for command in (("sources", "add", "posts"), ("posts", "summary")):
        stderr = cli(*command, archive_path, expect=2).stderr
        assert file_name in stderr
        assert expected_error in stderr


def test_posts_survive_later_truncation_of_archive(archives, cli):
    archive_path = archives.add_tweet_source([archives.build_tweet(1)])
    archives.create_plan()
    archive_path.write_bytes(archive_path.read_bytes()[:-30])

    result = cli("plan", "--json", expect=1)
    assert len(result.records) == 1
    assert "truncated" in result.stderr


def test_zip_members_with_path_traversal_are_ignored(archives, x_files):
    unsafe_members = dict.fromkeys(("../tweets_media/1-a.jpg", "/tweets_media/1-b.jpg", "../tweets.js"), b"x")
    archives.add_source(x_files | unsafe_members)
    assert [name for name in archives.create_plan() if "jpg" in name] == ["1-sea.jpg"]


@pytest.mark.parametrize("limit_name", ["MAX_FILE_BYTES", "MAX_ZIP_BYTES"])
def test_zip_size_limit(archives, x_files, monkeypatch, cli, limit_name):
    archive_path = archives.write_archive(x_files)
    monkeypatch.setattr(archive, limit_name, 1000)
    assert "the limit is 1.0 kB" in cli("posts", "summary", archive_path, expect=2).stderr


@pytest.mark.parametrize(
    "archive_options",
    [{"name": "a.zip"}, {"name": "a.zip", "compression": zipfile.ZIP_STORED}, {"name": "tree/unpacked"}],
    ids=["deflated", "stored", "directory"],
)
def test_gold_post_preserve_restore_and_purge(
    archives, x_files, archive_options, cli, document_tree, home_directory, write_rules
):
    filler_tweets = [archives.build_tweet(100 + index, f"{index * 7919:x} " * 60) for index in range(3000)]
    sample_tweets = archives.parse_x_script(x_files["data/tweets.js"])
    x_files["data/tweets.js"] = archives.format_x_script("tweets", filler_tweets + sample_tweets)
    archive_path = archives.add_source(x_files, **archive_options)
    is_zip = archive_path.is_file()

    def snapshot_sources():
        zip_content = archive_path.read_bytes() if is_zip else None
        return read_digests(document_tree.root), zip_content

    # Applying a plan that archives everything does not modify the source archive.
    expected_snapshot = snapshot_sources()
    cli("sources", "add", "folder", document_tree.root)
    gold_rule = ("likes > 9 or kind == 'image'", {"category": "gold", "copies": 1})
    archive_rule = ("true", {"action": "archive"})
    cli("plan", "--rules", write_rules(gold_rule, archive_rule, fields={"likes": "number"}))
    cli("apply", "--yes", "--up-to", "100%")
    cli("verify")
    assert snapshot_sources() == expected_snapshot

    # The vault contains the post's original record, its image and its context.
    vault_directory = home_directory / "Ebbtide/Vault"
    post_copy = next(vault_directory.rglob("data/1"))
    image_copy = next(vault_directory.rglob("data/1-sea.jpg"))
    assert json.loads(post_copy.read_bytes()) == sample_tweets[0]
    assert image_copy.read_bytes() == create_jpeg()
    context_path = next(post_copy.parents[1].rglob("ebbtide-context.json"))
    context = json.loads(context_path.read_text())
    assert context["fields"]["text"] == "At sea"
    assert context["relations"]["attachments"][0].endswith("1-sea.jpg")

    output_path = home_directory / "out"
    if is_zip:
        cli("restore", archive_path, "--to", output_path)
        restored_path = output_path / "1"
    else:
        cli("restore", archive_path / "1", "--to", output_path)
        restored_path = output_path
    assert restored_path.read_bytes() == post_copy.read_bytes()

    # A purge is rejected until the archive is no longer a source.
    for document_id in (archive_path, archive_path / "1", archive_path / "data/tweets_media/1-sea.jpg"):
        assert "never changes" in cli("purge", document_id, "--yes", expect=1).stderr
    cli("sources", "remove", archive_path)
    cli("purge", archive_path / "1", "--yes")
    assert not post_copy.exists()
    assert not image_copy.exists()
