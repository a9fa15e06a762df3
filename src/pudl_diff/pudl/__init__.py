"""PUDL's conventions: its builds, tags, buckets, links and default rules."""
