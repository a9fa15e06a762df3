"""The release report, the archive, and the copies to public buckets."""
