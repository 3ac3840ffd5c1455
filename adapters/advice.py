"""Formats the engine's remedies as commands and options. No other module turns a `Remedy` into text."""

from ebbtide.engine.service.notices import Notice, Remedy

_TEMPLATES = {
    Remedy.ADD_DIRECTORY_SOURCE: "{text}. To scan it anyway, run 'ebbtide sources add folder PATH'.",
    Remedy.ALLOW_UNENCRYPTED: "{text} To permit that, run 'ebbtide config set allow_unencrypted true{space_option}'.",
    Remedy.ANALYSE_CONTENT: "{text}; run 'ebbtide analyse{space_option}'.",
    Remedy.ANSWER_PLAN: "{text}. To review them, run 'ebbtide plan{space_option}' and 'ebbtide apply{space_option}'.",
    Remedy.CHECK_HOLDS: "{text}; delete it, and check with 'ebbtide hold list' that no hold is missing",
    Remedy.CHOOSE_COPY_DESTINATION: "{text}; choose a destination with --to",
    Remedy.CHOOSE_VERSION: "{text}; 'ebbtide explain' lists the versions",
    Remedy.CREATE_FIRST_PLAN: "{text}; run 'ebbtide plan', or select another space with --space",
    Remedy.CREATE_SPACE: "{text} (create it with 'ebbtide spaces add')",
    Remedy.EDIT_CONFIG: "{text}; make the change with 'ebbtide config edit'",
    Remedy.EXPLAIN_DOCUMENT: "{text}; 'ebbtide explain' gives the reason for {argument}.",
    Remedy.FETCH_COPY: "{text}; to get a copy from a vault, add --to PATH",
    Remedy.FORCE_DEPLOYMENT: "{text}; fix them, or add --force",
    Remedy.FORGET_MISSING_COPY: "if it is permanently lost, add --forget-missing",
    Remedy.HOLD_BY_CONDITION: "{text}; for a condition, use --when",
    Remedy.LEARN_HOLD_RESOLUTION: "{text}. See 'ebbtide hold resolve --help'.",
    Remedy.LIST_HOLDS: "{text}; see 'ebbtide hold list'",
    Remedy.LIST_REVISIONS: "{text}; see 'ebbtide rules history'",
    Remedy.LIST_RULE_SETS: "{text} (for {argument}; see 'ebbtide rules list')",
    Remedy.LIST_RUNS: "{text}; see 'ebbtide history'",
    Remedy.LIST_SETTINGS: "{text} ('ebbtide config' lists the settings)",
    Remedy.LIST_SOURCES: "{text}; see 'ebbtide sources list'",
    Remedy.LIST_USERS: "{text}; see 'ebbtide users list'",
    Remedy.NAME_HOLD_SUBJECT: "{text} with --when",
    Remedy.RAISE_MOVE_CAP: (
        "{text}. Approve the moves at the prompt of 'ebbtide apply', or add --up-to {argument}% ('up_to' in the API)."
    ),
    Remedy.RECOVER_DATABASE: "{text}. Run 'ebbtide store recover' to restore the automatic backup",
    Remedy.REDEPLOY_RULE_SET: "{text}; 'ebbtide rules add' checks and deploys it",
    Remedy.RELOCATE_SOURCE: "{text}; if it has moved, use 'ebbtide sources relocate', or restore with --to",
    Remedy.REMOVE_SOURCE: "{text}; run 'ebbtide sources remove' on it first",
    Remedy.REPEAT_PLAN: "{text}; run 'ebbtide plan' again",
    Remedy.REPLACE_OLD_PLAN: "{text}; run 'ebbtide plan' to create a new one.",
    Remedy.RESET_SETTING: "{text}; to reset it, run 'ebbtide config unset {argument}'",
    Remedy.RESOLVE_HOLD: "{text} until you run 'ebbtide hold resolve {argument} [NEW_PATH]{space_option}'",
    Remedy.RESTORE_DAMAGED_FILE: "{text}; 'ebbtide restore' restores the damaged file",
    Remedy.RETRY_UNDO: "{text} To retry, run 'ebbtide undo {argument}'.",
    Remedy.REUSE_HISTORY: "{text}; choose another name, or add --with-history",
    Remedy.SCAN_DIRECTORY: "{text}; run 'ebbtide plan' on its directory first",
    Remedy.SCAN_SOURCES: "{text}; run 'ebbtide plan' to scan the sources",
    Remedy.SEARCH_BY_NAME: "{text}; to search by name, run 'ebbtide find'",
    Remedy.SET_ARCHIVE: "{text} To change it, run 'ebbtide config set archive PATH{space_option}'.",
    Remedy.SET_VAULTS: "{text} To set the vaults, run 'ebbtide config set vaults PATH...{space_option}'.",
    Remedy.SHOW_INTERRUPTED_RUN: "{text}; see 'ebbtide history {argument}'.",
    Remedy.SHOW_RUN: "{text}; see 'ebbtide history {argument}'",
    Remedy.SHOW_STATUS: "{text}. See 'ebbtide status'.",
    Remedy.START_DAEMON: "{text} The daemon ('ebbtide serve') records reads on any disk.",
    Remedy.USE_COMMAND: "{text}; use 'ebbtide {argument}'",
    Remedy.VERIFY_AND_FORGET_MISSING: "{text}; if it is permanently lost, run 'ebbtide verify --forget-missing'",
    Remedy.VERIFY_COPIES: "{text}; see 'ebbtide verify'",
}

# A REST client or a web page cannot resolve these errors without the remedy.
_REMEDIES_SHOWN_REMOTELY = frozenset(
    {
        Remedy.CHECK_HOLDS,
        Remedy.CHOOSE_COPY_DESTINATION,
        Remedy.LEARN_HOLD_RESOLUTION,
        Remedy.RAISE_MOVE_CAP,
        Remedy.RECOVER_DATABASE,
        Remedy.REUSE_HISTORY,
    }
)


def format_space_option(space_name: str) -> str:
    """Return the `--space` option to append to a suggested command, or "" for the default space."""
    # Imported late, so that commands without a space do not load the configuration schema.
    from ebbtide.engine.service.runtime.config_schema import DEFAULT_SPACE_NAME

    return "" if space_name == DEFAULT_SPACE_NAME else f" --space {space_name}"


def format_notice(notice: Notice) -> str:
    """Return the text of `notice`, followed by its remedy in terms of the command line."""
    if notice.remedy is None:
        return notice.text
    space_option = "" if notice.space_name is None else format_space_option(notice.space_name)
    return _TEMPLATES[notice.remedy].format(text=notice.text, argument=notice.argument, space_option=space_option)


def format_terminal_error(error: Exception) -> str:
    """Return the message of `error` with its remedy, if it has one."""
    notice = Notice.from_error(error)
    return format_notice(notice) if notice.remedy else str(error)


def format_remote_error(error: BaseException) -> str:
    """Return the message of `error` for a REST client or a web page, with a command only if that is indispensable."""
    notice = Notice.from_error(error)
    return format_notice(notice) if notice.remedy in _REMEDIES_SHOWN_REMOTELY else str(error)
