"""Arrow columns as the arguments and results of compiled functions of one row. Nothing here needs Spark."""
