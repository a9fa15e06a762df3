"""Reading the inferred pairs of a comparison."""

from pudl_diff import compare_tables


def get_pairs(left, right, **options):
    return compare_tables(left, right, **options).profile.inferred_pairs


def get_changed_counts(pairs):
    return {column.name: column.changed for column in pairs.columns} if pairs else {}
