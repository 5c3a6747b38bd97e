"""The worker process: claims jobs, stages their files, stores their results, and does the housekeeping."""
