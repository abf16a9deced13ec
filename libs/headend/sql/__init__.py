"""SQLite and PostgreSQL behind one asynchronous face, with migrations."""
