"""Default settings. Imports nothing, so that `--help` starts quickly."""

DEFAULT_RTOL = 1e-5
DEFAULT_ATOL = 1e-8
DEFAULT_MEMORY_LIMIT = 2_000_000_000
MIN_MEMORY_LIMIT = 500_000_000

PUBLIC_BUCKET = "pudl.catalyst.coop"
PUBLIC_BUCKET_REGION = "us-west-2"
PUBLIC_ROOT = f"s3://{PUBLIC_BUCKET}"
NIGHTLY_ROOT = f"{PUBLIC_ROOT}/nightly"
FRAME_TABLE_NAME = "table"
"""The name under which an in-memory frame is compared and reported."""
