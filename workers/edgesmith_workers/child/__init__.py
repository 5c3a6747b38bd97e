"""The child's side of isolation: the fork server, and the process that it forks for each task."""
