"""The columnar data model of a space (things, relations and events), and the values derived from it."""
