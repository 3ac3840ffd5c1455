"""The command group `posts`."""

from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.cli import option_types, options
from ebbtide.adapters.cli.command_classes import Group

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

POST_METHODS = ("memorable", "likes", "likes-over-time", "active-weeks", "random", "tagged")
_SUMMARY_EXAMPLES = ("posts summary x-archive.zip --html best.html", "posts summary --method likes --top 10")

command = Group(
    "posts", help="Rank and summarise your own posts from X, Mastodon or Facebook.", examples=_SUMMARY_EXAMPLES
)


@command.command("summary", examples=_SUMMARY_EXAMPLES)
@click.argument(
    "archive_path",
    metavar="[ARCHIVE]",
    type=option_types.PATH,
    required=False,
    help="Read this export instead of the space's sources. It is not added as a source.",
)
@options.add_selection_options(default_top="20", methods=POST_METHODS)
@click.option("--html", "html_path", metavar="FILE.html", type=option_types.FILE, help="Write a page with the images.")
@click.option("--shuffle", is_flag=True, help="List the posts in random order.")
@click.option("--seed", type=option_types.POSITIVE_INTEGER, help="Make random choices repeatable.")
def run_posts_summary(invocation: Invocation, **summary_options: Any) -> int:
    """Select the posts that best summarise a timeline."""
    from ebbtide.adapters.cli.posts_runner import print_summary

    return print_summary(invocation, **summary_options)


@command.command(
    "rate",
    examples=("posts rate --count 10", "posts rate --export ratings.csv", "posts rate ratings.csv"),
    exclusive_parameters=("ratings_path", "export_path"),
)
@click.argument(
    "ratings_path",
    metavar="[FILE.csv]",
    type=option_types.FILE,
    required=False,
    help="Read the ratings from this file, with the columns id (or the post's URL) and rating.",
)
@click.option("--export", "export_path", metavar="FILE.csv", type=option_types.FILE, help="Write a file to fill in.")
@click.option(
    "--count",
    "post_count",
    type=option_types.POSITIVE_INTEGER,
    default=30,
    show_default=True,
    help="The number of posts to rate.",
)
def run_posts_rate(invocation: Invocation, ratings_path: str | None, export_path: str | None, post_count: int) -> None:
    """Rate posts from 0 to 4, and train the ranking on your ratings."""
    from ebbtide.adapters.cli.posts_runner import rate_posts

    rate_posts(invocation, ratings_path, export_path, post_count)


@command.command("evaluate", examples=("posts evaluate", "posts evaluate train.svm test.svm"))
@click.argument(
    "train", type=option_types.FILE, required=False, help="An SVMlight file to use instead of the space's ratings."
)
@click.argument("test", type=option_types.FILE, required=False, help="An SVMlight file to test on.")
@click.option(
    "--features",
    "feature_count",
    type=option_types.POSITIVE_INTEGER,
    default=20,
    show_default=True,
    help="The number of features to select.",
)
def run_posts_evaluate(invocation: Invocation, train: str | None, test: str | None, feature_count: int) -> None:
    """Compare the ranking methods on held-out ratings."""
    from ebbtide.adapters.cli.posts_runner import evaluate_rankings

    evaluate_rankings(invocation, [path for path in (train, test) if path], feature_count)
