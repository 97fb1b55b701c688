"""Strings that live at run time."""
