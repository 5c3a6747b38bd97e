"""What the CLI calls to serve the studio, manage users and maintain a server's data."""
