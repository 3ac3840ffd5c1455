"""The REST API's routes and schemas.

The name of a route function is its OpenAPI operation ID, and its docstring is the operation's description. The name of
a request or response class is its schema name. Renaming either changes the public interface.
"""
