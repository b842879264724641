"""The HTTP server around the app: its protocol, its workers and their supervisor."""
