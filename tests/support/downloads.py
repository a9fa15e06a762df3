"""Encoding, opening and downloading the table `t`."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from pudl_diff.datasets.dataset import open_dataset
from pudl_diff.datasets.download import DownloadCache
from pudl_diff.datasets.root import Root


def encode_table(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def open_table(location, **options):
    return open_dataset(Root.at(location), **options).tables["t"]


def fetch_content(table, **options):
    with DownloadCache(**options) as downloads:
        return downloads.fetch_table(table)[0].read_bytes()
