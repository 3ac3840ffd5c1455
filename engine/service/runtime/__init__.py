"""The application context, the configuration, and sessions on a space."""
