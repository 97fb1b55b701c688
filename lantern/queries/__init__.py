"""The query engine behind `lantern.spark.flare`. It knows nothing of Spark's Python or Java objects."""
