"""Named arrays on disk: the index file, its write-ahead log and the writer's lock. Nothing here knows of vectors."""
