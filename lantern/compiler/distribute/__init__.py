"""Turns a program on whole arrays into the one that each worker runs on its own rows."""
