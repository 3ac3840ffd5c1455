"""Shipped scenarios, and the tables that recognise files and folders."""
