"""The command group `photos`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.cli import option_types, options
from ebbtide.adapters.cli.command_classes import SPACE_UNUSED, Group
from ebbtide.adapters.cli.option_types import Choice

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

PHOTO_METHODS = (
    *("expo", "f-expo", "basic", "mixed", "filtered", "greedy", "filtered+greedy", "summopt++", "reduction"),
    *("clustering", "summopt"),
)
_SELECT_EXAMPLES = ("photos select ~/Pictures/trip", "photos select ~/Pictures/trip --top 30 --copy ~/Pictures/best")

_add_user_option = click.option(
    "--user", metavar="NAME", help="The user whose picks apply. Default: the user of the directory's space."
)

command = Group(
    "photos",
    help="Select the best photos of an album, and learn from your own picks. This needs the extra 'photos'.",
    examples=_SELECT_EXAMPLES,
    space_help=SPACE_UNUSED,
)


@command.command("select", examples=_SELECT_EXAMPLES, space_help=SPACE_UNUSED)
@click.argument("directory", type=option_types.DIRECTORY, help="The album, including its subdirectories.")
@options.add_selection_options(default_top="20%", methods=PHOTO_METHODS)
@click.option(
    "--adapt",
    "adaptation",
    type=Choice("balance", "users", "collections"),
    default="balance",
    show_default=True,
    help="Learn from the picks of all other users or, if there are at least four, from similar users or albums.",
)
@click.option(
    "--sheet",
    "sheet_path",
    metavar="FILE.jpg",
    type=option_types.FILE,
    help="Write a contact sheet of up to 300 picks and 600 other photos.",
)
@click.option(
    "--copy",
    "copy_directory",
    type=option_types.DIRECTORY,
    help="Copy the picks here, with their RAW files, videos and sidecars.",
)
@click.option("--link", "link_directory", type=option_types.DIRECTORY, help="Create links to the same files here.")
@click.option(
    "--xmp",
    "write_xmp",
    is_flag=True,
    help="Give the picks a green label and the keyword ebbtide-pick, in new XMP sidecars.",
)
@_add_user_option
def run_photos_select(invocation: Invocation, directory: str, **selection_options: Any) -> None:
    """Select the photos of an album that its owner is most likely to keep."""
    from ebbtide.adapters.cli.photos.selection import SelectionOptions, select_album_photos

    select_album_photos(invocation, directory, SelectionOptions(**selection_options))


@command.command("learn", examples=("photos learn ~/Pictures/trip --picks picks.txt",), space_help=SPACE_UNUSED)
@click.argument("directory", type=option_types.DIRECTORY, help="The album.")
@click.option("--picks", "picks_path", type=option_types.FILE, required=True, help="One file name per line.")
@_add_user_option
def run_photos_learn(invocation: Invocation, directory: str, picks_path: str, user: str | None) -> None:
    """Learn your preferences from the photos that you picked in an album."""
    from ebbtide.adapters.cli.photos.learning import learn_album_picks

    learn_album_picks(invocation, directory, picks_path, user)


@command.command(
    "unlearn",
    examples=("photos unlearn ~/Pictures/trip", "photos unlearn --all"),
    space_help=SPACE_UNUSED,
    exclusive_parameters=("directory", "all_albums"),
)
@click.argument("directory", type=option_types.DIRECTORY, required=False, help="The album.")
@click.option("--all", "all_albums", is_flag=True, help="Delete your picks of every album.")
@_add_user_option
def run_photos_unlearn(invocation: Invocation, directory: str | None, all_albums: bool, user: str | None) -> None:
    """Delete your stored picks. No photo is changed."""
    from ebbtide.adapters.cli.photos.learning import delete_album_picks

    if not directory and not all_albums:
        raise click.UsageError("give either a DIRECTORY or --all")
    delete_album_picks(invocation, directory, user)


@command.command("analyse", examples=("photos analyse", "photos analyse ~/Pictures/2026"))
@click.argument(
    "directory", type=option_types.DIRECTORY, required=False, help="Analyse this directory instead of the space."
)
def run_photos_analyse(invocation: Invocation, directory: str | None) -> None:
    """Compute the importance of each photo, so that plans can use it."""
    from ebbtide.adapters.cli.photos.analysis import analyse_photos
    from ebbtide.engine.formatting import format_count

    analysed_count, skipped_count = analyse_photos(invocation, directory)
    skipped_suffix = f" and skipped {skipped_count:,}" if skipped_count else ""
    message = f"Analysed {format_count(analysed_count, 'photo')}{skipped_suffix}."
    invocation.terminal.print_result([{"analysed": analysed_count, "skipped": skipped_count}], [message])


@command.command("evaluate", examples=("photos evaluate ~/albums",), space_help=SPACE_UNUSED)
@click.argument(
    "directories",
    metavar="DIRECTORY...",
    type=option_types.DIRECTORY,
    nargs=-1,
    required=True,
    help="Each directory below these that has a picks.txt is an album.",
)
@click.option(
    "--cufed", "cufed_path", type=option_types.FILE, help="Read the picks from CUFED's image_importance.json."
)
def run_photos_evaluate(invocation: Invocation, directories: Sequence[str], cufed_path: str | None) -> None:
    """Compare the selection methods and features on albums with known picks."""
    from ebbtide.adapters.cli.photos.evaluation import evaluate_methods

    evaluate_methods(invocation, directories, cufed_path)
