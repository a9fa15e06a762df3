"""The Celery app of a worker: `celery -A pudl_diff.orchestration.worker worker`.

Celery itself reads Redis's URL from `CELERY_BROKER_URL` and `CELERY_RESULT_BACKEND`.
"""

import time
from collections.abc import Iterable
from typing import Any

from celery import bootsteps  # type: ignore[import-untyped]
from celery.worker.state import reserved_requests  # type: ignore[import-untyped]
from dagster_celery.app import app

from pudl_diff.config import environment
from pudl_diff.errors import SettingsError
from pudl_diff.orchestration.warm_up import disable_system_proxy_lookup

_DEFAULT_LEASE_SECONDS = 120


def _get_lease_seconds() -> int:
    text = environment.get_setting("lease_seconds") or str(_DEFAULT_LEASE_SECONDS)
    if not text.isdecimal() or int(text) == 0:
        raise SettingsError(f"PUDL_DIFF_LEASE_SECONDS is {text!r}; expected a positive integer")
    return int(text)


def renew_leases(channel: Any, delivery_tags: Iterable[str]) -> None:
    """Reset the visibility timeout of `delivery_tags`, then requeue every expired message.

    This is the only use of the private attributes of kombu's Redis `channel`.
    """
    if timestamps := dict.fromkeys(delivery_tags, time.time()):
        with channel.conn_or_acquire() as redis:
            redis.zadd(channel.unacked_index_key, timestamps, xx=True)
    channel.qos.restore_visible(interval=1)


class _LeaseRenewalStep(bootsteps.StartStopStep):  # type: ignore[misc]
    """Renews the leases of this worker's ops, and requeues ops whose leases have expired.

    Without renewal, the visibility timeout would have to exceed the slowest table's duration.
    """

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        channel = consumer.task_consumer.channel
        self.timer = consumer.timer.call_repeatedly(
            _get_lease_seconds() / 4, self._renew_reserved_requests, (channel,)
        )

    def stop(self, consumer: Any) -> None:
        self.timer.cancel()

    def _renew_reserved_requests(self, channel: Any) -> None:
        renew_leases(channel, (request.message.delivery_tag for request in reserved_requests))


disable_system_proxy_lookup()
app.conf.update(
    # An op stays queued until it has finished, so it outlives its process and its machine.
    task_acks_late=True,
    task_reject_on_worker_lost=True,
    broker_transport_options={"visibility_timeout": _get_lease_seconds()},
    # A worker reserves no op until it is idle, which distributes the large tables.
    worker_prefetch_multiplier=1,
    # Dagster captures each op's output itself.
    worker_redirect_stdouts=False,
)
app.steps["consumer"].add(_LeaseRenewalStep)
