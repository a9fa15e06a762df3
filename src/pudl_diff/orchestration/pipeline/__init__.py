"""What the asset's ops do, independent of Dagster."""
