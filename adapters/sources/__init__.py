"""Source plug-ins, which report things, events and relations to a space."""
