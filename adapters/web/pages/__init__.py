"""The web pages. They obtain all data from the service layer, and make all changes through it."""
