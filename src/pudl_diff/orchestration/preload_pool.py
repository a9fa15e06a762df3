"""Like `preload`, for the worker pool, which forks too few processes to repay a full warm-up."""

from pudl_diff.orchestration.warm_up import warm_up_worker_pool

warm_up_worker_pool()
