"""Races `lantern.algorithms` against scikit-learn, to the same objective."""
