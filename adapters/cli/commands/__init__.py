"""One module or package for each command, with its parameters beside its handler.

`command_table` lists the commands. Each module exports its command as `command`, and imports the engine only inside
its handlers, so that help and completion start quickly. A handler's docstring is its help text.
"""
