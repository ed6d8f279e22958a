# Teaching lab 7: real Spark sorts 100 MB on four hosts. The handout is docs/labs/7-spark.md.

extends: spark

workload:
  command:
    setup: spark-step setup "$TESTBED_FILES/sort.py" 100

sweep:
  routing: [default, predictive]
  seed: [1]
