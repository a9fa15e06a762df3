"""A synthetic PUDL build and public bucket, compared by the real Dagster job."""
