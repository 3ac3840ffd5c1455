"""Defines messages that come with a remedy, which each user interface words in its own terms.

An error carries a `Notice` as its only argument, as in `BadInput(Notice(...))`, so `str(error)` has no advice. A notice
that is stored or sent as text is passed through `AppContext.format_notice` first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from ebbtide.engine.database_errors import CorruptDatabaseError


class Remedy(Enum):
    """What a user can do about a notice. A comment gives the meaning of `Notice.argument` where one is needed."""

    ADD_DIRECTORY_SOURCE = auto()
    ALLOW_UNENCRYPTED = auto()
    ANALYSE_CONTENT = auto()
    ANSWER_PLAN = auto()
    CHECK_HOLDS = auto()
    CHOOSE_COPY_DESTINATION = auto()
    CHOOSE_VERSION = auto()
    CREATE_FIRST_PLAN = auto()
    CREATE_SPACE = auto()
    EDIT_CONFIG = auto()
    EXPLAIN_DOCUMENT = auto()  # the id of the document
    FETCH_COPY = auto()
    FORCE_DEPLOYMENT = auto()
    FORGET_MISSING_COPY = auto()
    HOLD_BY_CONDITION = auto()
    LEARN_HOLD_RESOLUTION = auto()
    LIST_HOLDS = auto()
    LIST_REVISIONS = auto()
    LIST_RULE_SETS = auto()  # the scope that was searched
    LIST_RUNS = auto()
    LIST_SETTINGS = auto()
    LIST_SOURCES = auto()
    LIST_USERS = auto()
    NAME_HOLD_SUBJECT = auto()
    RAISE_MOVE_CAP = auto()  # the required percentage
    RECOVER_DATABASE = auto()
    REDEPLOY_RULE_SET = auto()
    RELOCATE_SOURCE = auto()
    REMOVE_SOURCE = auto()
    REPEAT_PLAN = auto()
    REPLACE_OLD_PLAN = auto()
    RESET_SETTING = auto()  # the key
    RESOLVE_HOLD = auto()  # the key of the hold
    RESTORE_DAMAGED_FILE = auto()
    RETRY_UNDO = auto()  # the key of the run
    REUSE_HISTORY = auto()
    SCAN_DIRECTORY = auto()
    SCAN_SOURCES = auto()
    SEARCH_BY_NAME = auto()
    SET_ARCHIVE = auto()
    SET_VAULTS = auto()
    SHOW_INTERRUPTED_RUN = auto()  # the key of the run
    SHOW_RUN = auto()  # the key of the run
    SHOW_STATUS = auto()
    START_DAEMON = auto()
    USE_COMMAND = auto()  # the name of the operation
    VERIFY_AND_FORGET_MISSING = auto()
    VERIFY_COPIES = auto()


@dataclass(frozen=True)
class Notice:
    """A statement that names no command or option, and what can be done about it."""

    text: str
    remedy: Remedy | None = None
    argument: str | int = ""
    space_name: str | None = None  # set if the remedy must name the space

    def __str__(self) -> str:
        return self.text

    @classmethod
    def from_error(cls, error: BaseException) -> Notice:
        """Return the notice that `error` carries, or else one with the first line of its message."""
        if error.args and isinstance(error.args[0], Notice):
            return error.args[0]
        # The store is in a lower layer than this module, so the type of its error determines the remedy.
        remedy = Remedy.RECOVER_DATABASE if isinstance(error, CorruptDatabaseError) else None
        return cls(str(error).partition("\n")[0], remedy)


NoticeFormatter = Callable[[Notice], str]
