"""The parent's side of isolation: starts a child process for a task, and supervises it."""
