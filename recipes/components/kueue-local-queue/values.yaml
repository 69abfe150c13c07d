name: default  # Kueue puts a job that names no queue into the one called "default"
