# Helm stores a chart's files in the release's Secret, which holds 1 MiB, but not those of a subchart.
apiVersion: v2
name: trainstack-objects
description: The plain objects of the chart above, and its copies of Trainer's CRDs
type: application
version: 0.1.0
