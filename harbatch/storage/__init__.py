"""Local and S3 files, the inputs that users list, and the ledger of committed shards."""
