"""The command group `users`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli.command_classes import SPACE_UNUSED, Group
from ebbtide.adapters.cli.option_types import Choice
from ebbtide.adapters.cli.output.tables import format_table

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation
    from ebbtide.engine.service.auth.authorization import AccessControl
    from ebbtide.engine.service.runtime.app_context import AppContext
    from ebbtide.engine.service.runtime.config_schema import Role

_NAME_HELP = "The name of the user."

command = Group(
    "users",
    help="Manage the users of the web pages and the REST API, and their access tokens.",
    default_command="list",
    examples=("users add ann --role reviewer --group finance", "users revoke ann"),
    space_help=SPACE_UNUSED,
)


@command.command(
    "add", examples=("users add ann --role reviewer --group finance",), space_help="Grant access to this space."
)
@click.argument("name", help=_NAME_HELP)
@click.option(
    "--role",
    type=Choice("viewer", "reviewer", "rule-editor", "admin"),
    help="The role. Default for a new user: viewer.",
)
@click.option("--group", "groups", metavar="NAME", multiple=True, help="Grant access to a group's spaces. Repeatable.")
def run_users_add(invocation: Invocation, name: str, role: Role | None, groups: Sequence[str]) -> None:
    """Add a user and print their token, or update an existing user."""
    from ebbtide.adapters.serializers import serialize_user
    from ebbtide.engine.service.auth import users

    app_context = invocation.create_app_context()
    space_names = [invocation.space_option] if invocation.space_option else []
    is_new_user = users.add_or_update_user(app_context, name, role, list(groups), space_names)
    access = _build_access_control(app_context, name)
    spaces_text = ", ".join(access.accessible_space_names) or "no space yet; add --group or --space"
    invocation.terminal.print_note(f"{name} has the role {access.user_config.role}, and can access {spaces_text}.")
    if is_new_user:
        _issue_and_print_token(invocation, name)
    else:
        invocation.terminal.print_result([serialize_user(access)], [])


@command.command("list", examples=("users list",), space_help=SPACE_UNUSED)
def run_users_list(invocation: Invocation) -> None:
    """List the users and the names of their tokens."""
    from ebbtide.adapters.serializers import serialize_user
    from ebbtide.engine.service.auth import users

    app_context = invocation.create_app_context()
    tokens = users.list_active_tokens(app_context)
    records = []
    table = []
    for user_name, user_config in app_context.config_file.config.users.items():
        token_names = [token.name for token in tokens if token.user == user_name]
        access = _build_access_control(app_context, user_name)
        records.append(serialize_user(access) | {"tokens": token_names})
        tokens_text = f"tokens: {', '.join(token_names)}" if token_names else "no token"
        table.append((user_name, user_config.role, ", ".join(user_config.grant_descriptions), tokens_text))
    lines = format_table(table, "<<<<", indent="") or ["There are no users. To add one: ebbtide users add NAME"]
    invocation.terminal.print_result(records, lines)


@command.command("remove", examples=("users remove ann",), space_help=SPACE_UNUSED)
@click.argument("name", help=_NAME_HELP)
def run_users_remove(invocation: Invocation, name: str) -> None:
    """Remove a user, and revoke their tokens."""
    from ebbtide.engine.service.auth import users

    users.remove_user(invocation.create_app_context(), name)
    invocation.terminal.print_result([{"user": name}], [f"Removed {name}, and revoked their tokens."])


@command.command("token", examples=("users token ann",), space_help=SPACE_UNUSED)
@click.argument("name", help=_NAME_HELP)
def run_users_token(invocation: Invocation, name: str) -> None:
    """Issue and print another token for a user."""
    _issue_and_print_token(invocation, name)


@command.command("revoke", examples=("users revoke ann",), space_help=SPACE_UNUSED)
@click.argument("token_or_user", metavar="TOKEN|USER", help="A user, a token, or the part of a token before the dot.")
def run_users_revoke(invocation: Invocation, token_or_user: str) -> None:
    """Revoke one token, or all tokens of a user."""
    from ebbtide.engine.formatting import format_count
    from ebbtide.engine.service.auth import users

    revoked_tokens = users.revoke_tokens(invocation.create_app_context(), token_or_user)
    records = [{"token": token.name, "user": token.user} for token in revoked_tokens]
    invocation.terminal.print_result(records, [f"Revoked {format_count(len(revoked_tokens), 'token')}."])


def _issue_and_print_token(invocation: Invocation, user_name: str) -> None:
    from ebbtide.adapters.serializers import serialize_user
    from ebbtide.engine.service.auth import users

    app_context = invocation.create_app_context()
    token = users.issue_token(app_context, user_name)
    access = _build_access_control(app_context, user_name)
    invocation.terminal.print_result([serialize_user(access) | {"token": token}], [token])
    invocation.terminal.print_note("This token is shown only once. It gives access to the REST API and the pages.")


def _build_access_control(app_context: AppContext, user_name: str) -> AccessControl:
    from ebbtide.engine.service.auth.authorization import AccessControl

    config_file = app_context.config_file
    return AccessControl(user_name, config_file.config.users[user_name], config_file.space_configs)
