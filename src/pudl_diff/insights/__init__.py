"""What is derived from a saved report: findings, groups, origins, history and suggested rules."""
