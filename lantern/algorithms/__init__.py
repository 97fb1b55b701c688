"""Classical models, as scikit-learn estimators."""
