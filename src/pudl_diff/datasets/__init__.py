"""Where tables are: roots, storage access, descriptors and checksums."""
