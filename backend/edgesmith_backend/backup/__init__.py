"""Backups: one zip, which can be restored into any supported database and storage.

manifest.json       the format, the database's revision, and the number of rows in each table
tables/NAME.jsonl   one row per line, all from one snapshot
blobs/SHA256        each blob that those rows name
"""
