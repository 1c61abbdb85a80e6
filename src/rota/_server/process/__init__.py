"""The server as a process: its socket, log, engine and hold on the database."""
