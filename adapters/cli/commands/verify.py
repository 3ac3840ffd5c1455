"""The command `verify`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli.command_classes import define_command
from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation


@define_command("verify", examples=("verify", "verify --forget-missing # after a disk is permanently lost"))
@click.option("--forget-missing", is_flag=True, help="Stop tracking the copies that are missing or offline.")
def run_verify(invocation: Invocation, forget_missing: bool) -> int:
    """Check every archived file and vault copy against its checksum, and repair a damaged one from an intact copy."""
    from ebbtide.adapters.cli.output.verification_format import format_verifications
    from ebbtide.engine.service.execution.verify import verify_and_repair_copies

    app_context, space_name = invocation.open_space()
    verifications = verify_and_repair_copies(app_context, space_name, forget_missing)
    invocation.terminal.print_result(verifications, format_verifications(verifications))
    return FAILURE if any(verification.is_failure for verification in verifications) else SUCCESS


command = run_verify
