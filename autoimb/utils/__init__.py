"""General utilities: files, processes, memory, hashing and sampling."""
