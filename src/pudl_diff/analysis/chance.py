"""Compare a number of agreements with the number that chance predicts."""

import math

_MAX_CHANCE_PROBABILITY = 0.05


def compute_kappa(agreement_count: int, trial_count: int, chance: float) -> float:
    """Return Cohen's kappa, or 0 unless `agreement_count` significantly exceeds chance.

    `chance` is the probability of an agreement in each of `trial_count` trials.
    """
    if agreement_count <= chance * trial_count:
        return 0
    rate = agreement_count / trial_count
    if chance > 0:
        # The Chernoff bound on the binomial probability of at least `agreement_count`.
        log_bound = agreement_count * math.log(chance / rate)
        if rate < 1:
            log_bound += (trial_count - agreement_count) * math.log((1 - chance) / (1 - rate))
        if log_bound > math.log(_MAX_CHANCE_PROBABILITY):
            return 0
    return (rate - chance) / (1 - chance)
