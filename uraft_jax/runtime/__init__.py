"""Services of the host process: file system, storage, caches, progress, prefetching and random keys."""
