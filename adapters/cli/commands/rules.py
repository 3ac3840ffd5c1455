"""The command group `rules`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.cli import option_types, options
from ebbtide.adapters.cli.command_classes import SPACE_UNUSED, Group
from ebbtide.adapters.cli.option_types import Choice

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_NAME_HELP = "The name of a deployed rule set."
_DEPLOYMENT_SCOPES = ("organisation", "group", "user", "everyone")

_add_lint_scope_options = options.combine_options(
    click.argument(
        "references",
        metavar="[SET]...",
        type=option_types.PATH,
        nargs=-1,
        help=f"{options.RULE_SET_HELP} A directory stands for its YAML files. Default: the rule sets of the space.",
    ),
    click.option("--scenario", type=options.SCENARIO, help="Combine them with this scenario, not the space's rules."),
    click.option("--strategy", type=options.STRATEGY, help="Use the parameters of this strategy."),
)
_add_junit_option = click.option(
    "--junit", "junit_path", metavar="FILE.xml", type=option_types.FILE, help="Also write a JUnit XML report."
)
_add_deployment_scope_options = options.combine_options(
    click.option("--organisation", metavar="NAME", help="For all spaces of this organisation, instead of one space."),
    click.option("--group", metavar="NAME", help="For all spaces of this group."),
    click.option("--user", metavar="NAME", help="For all spaces of this user."),
    click.option("--everyone", is_flag=True, help="For all spaces."),
)

command = Group(
    "rules",
    help="Create, check, test, compare and deploy rule sets.",
    default_command="list",
    examples=(
        "rules new office # write office.yaml from a template",
        "rules check office.yaml # find errors and conflicts",
        "rules diff office.yaml # see which decisions it would change",
        "rules add office.yaml # deploy it",
    ),
)


@command.command("new", examples=("rules new office --layer organisation",), space_help=SPACE_UNUSED)
@click.argument("name", help="The name of the rule set. It is written to NAME.yaml.")
@click.option(
    "--layer",
    type=Choice("organisation", "group", "user", "legal"),
    default="user",
    show_default=True,
    help="The layer, which determines its precedence.",
)
def run_rules_new(invocation: Invocation, name: str, layer: str) -> None:
    """Create a rule set from a template."""
    from ebbtide.adapters.cli.rules.deployment import create_rule_set_file

    create_rule_set_file(invocation.terminal, name, layer)


@command.command("check", examples=("rules check office.yaml", "rules check policies/ --junit report.xml"))
@_add_lint_scope_options
@_add_junit_option
def run_rules_check(invocation: Invocation, junit_path: str | None, **scope_options: Any) -> int:
    """Find errors, conflicts and ineffective rules, without any data.

    The exit status is 2 for an error, 1 for any other finding, and 0 if there is none.
    """
    from ebbtide.adapters.cli.rules.checking import check_rule_sets
    from ebbtide.adapters.cli.rules.lint_scope import ScopeOptions

    return check_rule_sets(invocation, ScopeOptions(**scope_options), junit_path)


@command.command("test", examples=("rules test office.yaml", "rules test policies/ --junit report.xml"))
@_add_lint_scope_options
@_add_junit_option
def run_rules_test(invocation: Invocation, junit_path: str | None, **scope_options: Any) -> int:
    """Run the tests of rule sets, and list the rules that no test covers."""
    from ebbtide.adapters.cli.rules.checking import run_rule_set_tests
    from ebbtide.adapters.cli.rules.lint_scope import ScopeOptions

    return run_rule_set_tests(invocation, ScopeOptions(**scope_options), junit_path)


@command.command("crosscheck", examples=("rules crosscheck --sample 500",))
@_add_lint_scope_options
@click.option(
    "--sample",
    "sample_size",
    type=option_types.POSITIVE_INTEGER,
    default=1000,
    show_default=True,
    help="The number of documents to compare.",
)
def run_rules_crosscheck(invocation: Invocation, sample_size: int, **scope_options: Any) -> int:
    """Compare the decisions with those of an independent rule engine.

    This needs the extra 'durable'.
    """
    from ebbtide.adapters.cli.rules.crosscheck import crosscheck_decisions
    from ebbtide.adapters.cli.rules.lint_scope import ScopeOptions

    return crosscheck_decisions(invocation, ScopeOptions(**scope_options), sample_size)


@command.command("diff", examples=("rules diff office.yaml", "rules diff office@2 office --backtest"))
@click.argument(
    "references",
    metavar="[OLD] NEW",
    type=option_types.FILE,
    nargs=-1,
    required=True,
    help=f"{options.RULE_SET_HELP} Default for OLD: the deployed rules.",
)
@click.option("--list", "list_all", is_flag=True, help="List every document whose decision changes.")
@click.option("--alone", is_flag=True, help="Use them instead of the scenario's rule sets, like 'plan --rules'.")
@click.option("--backtest", is_flag=True, help="Also replay both versions on the recorded history.")
def run_rules_diff(
    invocation: Invocation, references: Sequence[str], list_all: bool, alone: bool, backtest: bool
) -> int:
    """Show which decisions a change of rules would alter."""
    from ebbtide.adapters.cli.rules.diff import print_diff

    old_reference, new_reference = options.split_optional_and_required(references)
    return print_diff(invocation, old_reference, new_reference, list_all=list_all, alone=alone, backtest=backtest)


@command.command(
    "add",
    examples=("rules add office.yaml", "rules add business-records --group finance"),
    exclusive_parameters=_DEPLOYMENT_SCOPES,
)
@click.argument("reference", metavar="SET", type=option_types.FILE, help=options.RULE_SET_HELP)
@click.option("--force", is_flag=True, help="Deploy despite findings. Errors and failing tests still prevent it.")
@_add_deployment_scope_options
def run_rules_add(invocation: Invocation, reference: str, force: bool, **scope_options: Any) -> None:
    """Check, test and deploy a rule set."""
    from ebbtide.adapters.cli.rules.deployment import add_rule_set

    add_rule_set(invocation, reference, scope_options, force=force)


@command.command("list", examples=("rules list",))
@click.option("--all", "all_spaces", is_flag=True, help="List the rule sets of all spaces.")
def run_rules_list(invocation: Invocation, all_spaces: bool) -> None:
    """List the rule sets that apply to the space."""
    from ebbtide.adapters.cli.rules.listing import print_rule_set_list

    print_rule_set_list(invocation, all_spaces=all_spaces)


@command.command("show", examples=("rules show", "rules show desktop"))
@click.argument("name", required=False, help="Show only this rule set.")
def run_rules_show(invocation: Invocation, name: str | None) -> None:
    """Show the effective parameters and rules."""
    from ebbtide.adapters.cli.rules.listing import print_effective_rules

    print_effective_rules(invocation, name)


@command.command("remove", examples=("rules remove office",), exclusive_parameters=_DEPLOYMENT_SCOPES)
@click.argument("name", type=option_types.FILE, help="The name or the file of a deployed rule set.")
@_add_deployment_scope_options
def run_rules_remove(invocation: Invocation, name: str, **scope_options: Any) -> None:
    """Stop applying a rule set. Its revisions are kept."""
    from ebbtide.adapters.cli.rules.deployment import remove_rule_set

    remove_rule_set(invocation, name, scope_options)


@command.command("history", examples=("rules history office",), exclusive_parameters=_DEPLOYMENT_SCOPES)
@click.argument("name", help=_NAME_HELP)
@_add_deployment_scope_options
def run_rules_history(invocation: Invocation, name: str, **scope_options: Any) -> None:
    """List the revisions of a rule set."""
    from ebbtide.adapters.cli.rules.deployment import print_revisions

    print_revisions(invocation, name, scope_options)


@command.command("restore", examples=("rules restore office 2",), exclusive_parameters=_DEPLOYMENT_SCOPES)
@click.argument("name", help=_NAME_HELP)
@click.argument("revision", type=option_types.POSITIVE_INTEGER, required=False, help="Default: the previous revision.")
@_add_deployment_scope_options
def run_rules_restore(invocation: Invocation, name: str, revision: int | None, **scope_options: Any) -> None:
    """Deploy an earlier revision of a rule set."""
    from ebbtide.adapters.cli.rules.deployment import restore_rule_set

    restore_rule_set(invocation, name, revision, scope_options)


@command.command("schema", examples=("rules schema > ebbtide.schema.json",), space_help=SPACE_UNUSED)
@click.argument("kind", type=Choice("ruleset", "scenario"), required=False, help="Default: one schema for both.")
def run_rules_schema(invocation: Invocation, kind: str | None) -> None:
    """Print the JSON Schema of rule sets and scenarios, for editors."""
    import json

    from ebbtide.engine.lint.json_schema import build_json_schema

    schema = build_json_schema(kind)
    invocation.terminal.print_result([schema], json.dumps(schema, indent=2).split("\n"))
