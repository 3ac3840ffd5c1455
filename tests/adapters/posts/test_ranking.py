"""Tests summaries, ratings, learning to rank, and the Posts page."""

import random
import shutil

import numpy as np
import pytest
from support.daemon_process import wait_until
from support.filesystem import create_jpeg

from ebbtide.adapters.posts.rank_svm import RankingExamples, compute_mean_user_ndcg, select_features

XSS_PAYLOAD = """<img src=x onerror=alert(1)>"'"""


@pytest.fixture
def link_ratings(archives):
    """Add 200 tweets, and return ratings by id for half of them. The ratings favour links, unlike the prior."""
    rng = random.Random(1)
    tweets = []
    ratings = {}
    for tweet_id in range(1, 201):
        is_link = tweet_id % 5 == 0
        extra_fields = {"entities": {"urls": [{"url": "https://t.co/a"}]}} if is_link else {}
        text = "word " * rng.randint(1, 40)
        likes = rng.randint(0, 20)
        tweets.append(archives.build_tweet(tweet_id, text, likes=likes, day_offset=tweet_id, **extra_fields))
        if tweet_id <= 100:
            ratings[tweet_id] = 4 if is_link else 0
    archives.add_tweet_source(tweets)
    return ratings


@pytest.fixture
def select_tweet_ids(archives):
    """Add eight tweets, and return a function that lists the ids that a summary method selects."""
    tweets = [
        archives.build_tweet(0, "x", likes=1, day_offset=0),
        archives.build_tweet(1, "x", likes=5, day_offset=0),
        archives.build_tweet(2, "x", likes=2, day_offset=0),
        archives.build_tweet(3, "x", likes=9, day_offset=30),
        archives.build_tweet(4, "x", likes=0, day_offset=60, entities={"hashtags": [{"text": "rememberME"}]}),
        archives.build_tweet(5, "x", likes=3, day_offset=60),
        archives.build_tweet(6, "x", likes=8, day_offset=90),
        archives.build_tweet(7, "x", likes=4, day_offset=120),
    ]
    archives.add_tweet_source(tweets)

    def run_summary_method(method, *options, top):
        return [int(tweet_id) for tweet_id in archives.run_summary("--method", method, "--top", top, *options)]

    return run_summary_method


def evaluate_ndcg_at_10(cli, *paths):
    """Run `posts evaluate`, and return NDCG@10 by the name of the ranking."""
    return {record["ranking"]: record["ndcg@10"] for record in cli("posts", "evaluate", *paths, "--json").records}


@pytest.mark.parametrize(
    ("method", "top", "expected_ids"),
    [("likes", 3, [3, 6, 1]), ("likes-over-time", 4, [1, 3, 5, 6]), ("active-weeks", 2, [1, 5]), ("tagged", 1, [4])],
)
def test_summary_method(select_tweet_ids, method, top, expected_ids):
    assert select_tweet_ids(method, top=top) == expected_ids


def test_random_summary_depends_on_seed(select_tweet_ids):
    assert len(select_tweet_ids("random", top=5)) == 5
    seeded_ids = select_tweet_ids("random", "--seed", 1, top=3)
    assert select_tweet_ids("random", "--seed", 1, top=3) == seeded_ids
    assert select_tweet_ids("random", "--seed", 2, top=3) != seeded_ids


def test_shuffle_permutes_summary(select_tweet_ids):
    shuffled_ids = select_tweet_ids("likes", "--shuffle", "--seed", 1, top=8)
    assert shuffled_ids != select_tweet_ids("likes", top=8)
    assert sorted(shuffled_ids) == list(range(8))


def test_likes_are_relative_to_author_mean(archives):
    for username, typical_likes in (("obscure", 1), ("famous", 100)):
        tweets = [
            archives.build_tweet(f"{typical_likes}{index}", likes=30 if index == 0 else typical_likes)
            for index in range(10)
        ]
        files = {
            "tweets.js": archives.format_x_script("tweets", tweets),
            "account.js": archives.format_x_script("account", [{"account": {"username": username}}]),
        }
        archives.add_source(files, name=username)

    posts = archives.run_summary()
    assert posts["10"]["score"] > 0.8  # 30 likes, where 1 is typical
    assert posts["1000"]["score"] < 0.4  # 30 likes, where 100 are typical


def test_html_summary_embeds_images_and_escapes_text(archives, home_directory, cli, browser):
    image = {"url": "media_attachments/a.jpg", "mediaType": "image/jpeg", "name": XSS_PAYLOAD}
    toot = archives.build_toot(1, XSS_PAYLOAD.replace("<", "&lt;"), attachment=[image], url="javascript:alert(1)")
    archives.add_source({"outbox.json": archives.format_outbox([toot]), "media_attachments/a.jpg": create_jpeg()})
    html_path = home_directory / "summary.html"
    cli("posts", "summary", "--html", html_path)

    page = browser.new_page()
    page.goto(html_path.as_uri())
    assert page.inner_text("article p") == XSS_PAYLOAD
    assert page.get_attribute("img", "alt") == XSS_PAYLOAD
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [300]
    assert page.locator("a").count() == 0


def test_html_summary_overwrites_only_another_summary(archives, home_directory, cli):
    archive_path = archives.add_tweet_source([archives.build_tweet(1)])
    for _ in range(2):
        cli("posts", "summary", "--html", home_directory / "summary.html")
    assert "is not an Ebbtide summary" in cli("posts", "summary", "--html", archive_path, expect=2).stderr


def test_ratings_train_ranking_and_survive_new_archive(archives, link_ratings, cli, write_file, home_directory):
    pytest.importorskip("sklearn")
    archive_path = home_directory / "archive.zip"

    def get_top_unrated_link_fraction():
        top_posts = archives.run_summary("--top", 40).values()
        return np.mean([post["type"] == "link" for post in top_posts if post["rating"] is None])

    assert get_top_unrated_link_fraction() < 0.3
    csv_rows = "".join(f"{tweet_id};{rating},0\n" for tweet_id, rating in link_ratings.items())
    csv_path = write_file("ratings.csv", f"My ratings\n\nID;Rating\n{csv_rows}")
    assert "was retrained" in cli("posts", "rate", csv_path).stdout
    assert get_top_unrated_link_fraction() > 0.9

    ndcg_by_ranking = evaluate_ndcg_at_10(cli)
    assert ndcg_by_ranking["all features"] > 0.95
    assert ndcg_by_ranking["GAS, 20 features"] > 0.95
    assert ndcg_by_ranking["likes, comments and shares"] < 0.7
    assert "rated 4 of 4" in cli("explain", archive_path / "5").unwrapped_stdout
    assert archives.create_plan()["5"]["category"] == "gold"

    newer_archive_path = shutil.copyfile(archive_path, home_directory / "newer.zip")
    cli("sources", "add", "posts", newer_archive_path)
    assert len(cli("posts", "summary", "--top", 999, "--json").records) == 200
    cli("sources", "remove", archive_path)
    assert archives.run_summary()["5"]["rating"] == 4


def test_rate_interactively_then_by_csv(archives, cli, set_prompt_answers, home_directory, write_file):
    archives.add_tweet_source([archives.build_tweet(index, f"=SUM({index})") for index in range(5)])
    set_prompt_answers("7", "4", "", "0", "q")
    assert "Saved 2 ratings" in cli("posts", "rate").stdout

    export_path = home_directory / "export.csv"
    cli("posts", "rate", "--export", export_path)
    header, *rows = export_path.read_text("utf-8-sig").splitlines()
    assert len(rows) == 3
    assert all(",'=SUM" in row for row in rows)

    edited_path = write_file("edited.csv", f"{header}\n2{rows[0]}\n{rows[1]}\n")
    assert "3 in total" in cli("posts", "rate", edited_path).stdout


@pytest.mark.parametrize(
    ("row", "expected_error"), [("1,5", "invalid.csv:2: rating must be"), ("5.9E+17,1", "may have rounded it")]
)
def test_invalid_ratings_csv_is_rejected(archives, cli, write_file, row, expected_error):
    archives.add_tweet_source([archives.build_tweet(1)])
    csv_path = write_file("invalid.csv", f"id,rating\n{row}\n")
    assert expected_error in cli("posts", "rate", csv_path, expect=2).stderr


def test_pairs_are_formed_within_each_user():
    ratings = np.array([0, 1, 1, 3, 2, 2])
    user_ids = np.array([5, 5, 5, 5, 2, 2])
    examples = RankingExamples(np.stack([ratings, user_ids], axis=1), ratings, user_ids)
    differences = examples.sample_pairwise_differences().features
    assert sorted(differences.tolist()) == [[1, 0], [1, 0], [2, 0], [2, 0], [3, 0]]


def test_pair_count_is_limited():
    ratings = np.arange(200_000) % 5
    examples = RankingExamples(ratings[:, None], ratings, user_ids=np.zeros_like(ratings))
    differences = examples.sample_pairwise_differences().features
    assert len(differences) <= 100_000
    assert differences.min() > 0


def test_ndcg_matches_scikit_learn():
    metrics = pytest.importorskip("sklearn.metrics")
    rng = np.random.default_rng(1)
    ratings = rng.integers(0, 5, (3, 30))
    scores = rng.random((3, 30))
    examples = RankingExamples(scores.reshape(-1, 1), ratings.ravel(), user_ids=np.arange(3).repeat(30))
    expected_ndcg = metrics.ndcg_score(2**ratings - 1, scores, k=10)
    assert compute_mean_user_ndcg(examples, scores.ravel(), cutoff=10) == pytest.approx(expected_ndcg)


def test_gas_skips_redundant_feature_that_top_selects():
    example_count = 20_000
    rng = np.random.default_rng(2)
    stronger_feature, weaker_feature = rng.normal(size=(2, example_count))
    noise_feature = rng.random(example_count)
    examples = RankingExamples(
        features=np.stack([stronger_feature, -stronger_feature, weaker_feature, noise_feature], axis=1),
        ratings=np.clip(np.round(2 + stronger_feature * 0.71 + weaker_feature * 0.7), 0, 4),
        user_ids=np.arange(example_count) % 500,
    )
    assert select_features(examples, feature_count=2) == {"TOP": [0, 1], "GAS": [0, 2]}


def test_rank_svm_on_public_dataset(shared_directory, cli):
    pytest.importorskip("sklearn")
    data_directory = shared_directory / "data/ranking"
    ndcg_by_ranking = evaluate_ndcg_at_10(cli, data_directory / "rank.train.gz", data_directory / "rank.test.gz")
    assert ndcg_by_ranking["all features"] >= 0.72
    assert ndcg_by_ranking["random"] < 0.65


def test_invalid_svmlight_rating_names_its_file(cli, write_file):
    pytest.importorskip("sklearn")
    training_path = write_file("train.txt", "1 qid:1 1:0.5\n")
    test_path = write_file("test.txt", "31 qid:1 1:0.5\n")
    stderr = cli("posts", "evaluate", training_path, test_path, expect=2).stderr
    assert "test.txt: each rating must be an integer from 0 to 30" in stderr


def test_posts_page_shows_rates_and_downloads(archives, open_tab):
    tweets = [
        archives.build_tweet(1, XSS_PAYLOAD, likes=9, entities={"media": [{"url": "https://t.co/p"}]}),
        archives.build_tweet(2, "plain"),
    ]
    script = archives.format_x_script("tweets", tweets)
    archives.add_source({"tweets.js": script, "tweets_media/1-a.jpg": create_jpeg()})
    tab = open_tab().follow_link("Posts")
    tab.wait_for_text(XSS_PAYLOAD)
    tab.page.wait_for_function("() => document.querySelector('.pictures img').naturalWidth == 300")

    tab.page.get_by_role("button", name="4", exact=True).last.click()
    tab.click_button("Save ratings")
    tab.wait_for_text("Saved 1")
    assert archives.run_summary()["2"]["rating"] == 4

    with tab.page.expect_download() as download:
        tab.click_button("Download")
    assert "data:image/jpeg" in download.value.path().read_text()


def test_outdated_posts_page_keeps_a_newer_rating(archives, open_tab, cli, write_file):
    def get_stored_rating():
        return archives.run_summary()["1"]["rating"]

    archives.add_tweet_source([archives.build_tweet(1, "plain")])
    tab = open_tab().follow_link("Posts")
    cli("posts", "rate", write_file("ratings.csv", "id,rating\n1,4\n"))
    tab.click_button("2")
    tab.click_button("Save ratings")
    tab.wait_for_text("Someone else has changed the rating")
    assert get_stored_rating() == 4

    tab.follow_button("Reload")
    for rating in (3, 1):  # Saving from a page does not make that page outdated.
        tab.click_button(str(rating))
        tab.click_button("Save ratings")
        wait_until(lambda expected_rating=rating: get_stored_rating() == expected_rating)
