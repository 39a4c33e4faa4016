:concurrency: 1
:queues: [high, default]
# Seconds between looks for jobs that are due.
:poll_interval_average: 0.1
