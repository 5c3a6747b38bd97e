"""The worker, which runs each job in an isolated child process, and the commands that run or maintain a server."""
