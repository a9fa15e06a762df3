"""The name of `preload` in earlier run configs.

A forkserver silently skips a missing module, and each op would then take four times the CPU.
"""

import pudl_diff.orchestration.preload  # noqa: F401
