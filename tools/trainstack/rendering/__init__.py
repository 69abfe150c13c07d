"""`trainstack render` as a library: from files to the objects that their TrainJobs become."""
