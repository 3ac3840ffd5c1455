"""Lists the commands by task, so that help and completion need not import them.

The command NAME is the object `command` in the module `commands/NAME.py`.
"""

SUMMARIES_BY_SECTION = {
    "Get started": {
        "init": "Set up a space: directories, archive, vaults and preferences",
        "demo": "Create sample files and plan them, in a separate space",
        "status": "Show pending steps, documents at risk and problems",
        "config": "Get, set, unset or edit settings",
        "completion": "Print the completion script for bash, zsh or fish",
    },
    "Clean up": {
        "usage": "Show what fills the disk, how long it is unused, and what can go",
        "duplicates": "List identical files, copied directories and unpacked archives",
        "plan": "Assess documents and propose actions, without changing a file",
        "analyse": "Read the documents, scans and photos that a plan has left pending",
        "explain": "Show why a document got its scores and its decision",
        "label": "Correct the type or the decision of a document",
        "apply": "Review the last plan and execute the steps that you approve",
    },
    "Find and recover": {
        "find": "Search names, tags and text, including the archive",
        "undo": "Reverse a run",
        "restore": "Restore files from the archive, the Trash or a vault",
        "history": "List past runs and their steps",
        "verify": "Check archived files and vault copies, and repair damaged ones",
    },
    "Manage input": {
        "sources": "Add, list, relocate or remove the sources of a space",
        "spaces": "Add, list or remove spaces",
        "import": "Import documents, events and links from CSV or JSON Lines",
        "export": "Export scores and decisions as RDF",
    },
    "Write and test rules": {
        "rules": "Create, check, test, compare and deploy rule sets",
        "decide": "Apply a rule set to a file of records, without a space",
        "backtest": "Replay the rules on the recorded history",
        "models": "Compare the buoyancy models on the recorded history",
        "rate": "Rate documents by hand, to score the buoyancy models",
    },
    "Select photos and posts": {
        "photos": "Select the best photos of an album, and learn from your picks",
        "posts": "Rank and summarise your posts from X, Mastodon or Facebook",
    },
    "Administer": {
        "serve": "Run the daemon: file watcher, scheduled jobs, web pages and REST API",
        "hold": "Add, list, resolve or release legal holds",
        "purge": "Erase documents permanently, with all their copies",
        "users": "Add, list or remove users and their tokens",
        "audit": "Show who changed rules, approved steps and released holds",
        "store": "Show, move, back up or recover the databases",
    },
}
SUMMARY_BY_COMMAND = {name: summary for section in SUMMARIES_BY_SECTION.values() for name, summary in section.items()}
