"""Defines the result of a command that executes steps."""

from dataclasses import dataclass, field

from ebbtide.engine.actions.steps import MOVE_ACTIONS, Step


@dataclass
class RunResult:
    """The steps that a command executed or left out, and the notices for the user."""

    run_key: int | None = None  # None if no run was journalled
    steps: list[Step] = field(default_factory=list)
    declined_steps: list[Step] = field(default_factory=list)
    pending_steps: list[Step] = field(default_factory=list)  # neither approved nor declined
    expired_tickets: list[str] = field(default_factory=list)  # answered, but their steps are no longer in the plan
    notices: list[str] = field(default_factory=list)

    @property
    def has_reversals(self) -> bool:
        """Whether the run had to reverse one of its own moves."""
        move_keys = {step.key for step in self.steps if step.action in MOVE_ACTIONS}
        return any(step.reversed_step_key in move_keys for step in self.steps)
