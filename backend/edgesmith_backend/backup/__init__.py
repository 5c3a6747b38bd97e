"""Backups: one zip that any of the databases and storages can take back.

manifest.json       the format, the database's revision, and the number of rows in each table
tables/NAME.jsonl   a row to a line, as one moment saw them
blobs/SHA256        each blob that those rows name
"""
