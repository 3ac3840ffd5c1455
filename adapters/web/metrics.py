"""Exports the daemon's metrics to Prometheus."""

from collections.abc import Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ebbtide.engine.errors import EbbtideError
from ebbtide.engine.service.daemon.jobs import JOBS_BY_NAME
from ebbtide.engine.service.daemon.lifecycle import Daemon
from ebbtide.engine.service.daemon.space_cache import SpaceView
from ebbtide.engine.service.daemon.supervisor import SpaceSupervisor
from ebbtide.engine.space.schema import VALUES_BY_SLOT


def create_registry(daemon: Daemon) -> CollectorRegistry:
    """Return a registry with the metrics of the process and of the spaces for which `daemon` is the leader."""
    registry = CollectorRegistry()
    registry.register(_SpaceCollector(daemon))
    ProcessCollector(registry=registry)
    return registry


class _SpaceCollector(Collector):
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def collect(self) -> Iterator[Metric]:
        metrics = _SpaceMetrics()
        # Iterate over a copy, because other threads add and remove supervisors.
        for space_name, supervisor in list(self._daemon.supervisors.items()):
            if supervisor.space_cache.is_leader:
                metrics.add_space(space_name, supervisor)
        yield from metrics.list_families()


class _SpaceMetrics:
    """The metric families of one scrape. Each has the label `space`."""

    def __init__(self) -> None:
        self._documents = _create_gauge("documents", "Present documents.")
        self._events = _create_gauge("events", "Stored events.")
        self._labelled_documents = _create_gauge(
            "labelled_documents", "Documents by the value of a slot.", "slot", "value"
        )
        self._problems = _create_gauge("problems", "Failing sources, rules and watchers.")
        self._job_start_time = _create_gauge("job_last_run_timestamp_seconds", "When a job last began.", "job_name")
        self._job_failed = _create_gauge("job_failed", "Whether a job's last run failed.", "job_name")
        self._updates = _create_counter("updates", "Runs of the pipeline.")
        self._update_seconds = _create_counter("update_seconds", "Time spent on updating decisions.")

    def list_families(self) -> list[Metric]:
        return [
            self._documents,
            self._events,
            self._labelled_documents,
            self._problems,
            self._job_start_time,
            self._job_failed,
            self._updates,
            self._update_seconds,
        ]

    def add_space(self, space_name: str, supervisor: SpaceSupervisor) -> None:
        """Refresh the space and add its samples. A failure to refresh it counts as one problem."""
        space_cache = supervisor.space_cache
        try:
            with space_cache.refresh_and_lock() as view:
                failure_count = len(space_cache.source_failures)
                self._add_content_counts(space_name, view)
        except EbbtideError:
            failure_count = 1
        self._problems.add_metric([space_name], failure_count + len(space_cache.problems))
        self._updates.add_metric([space_name], space_cache.update_count)
        self._update_seconds.add_metric([space_name], space_cache.total_update_seconds)
        for job_name in JOBS_BY_NAME:
            record = supervisor.job_records.get(job_name)
            if record and record.has_run:
                self._job_start_time.add_metric([space_name, job_name], record.last_start_time)
                self._job_failed.add_metric([space_name, job_name], record.has_failed)

    def _add_content_counts(self, space_name: str, view: SpaceView) -> None:
        present_mask = view.assessment.facts.present_document_mask
        self._documents.add_metric([space_name], int(np.count_nonzero(present_mask)))
        self._events.add_metric([space_name], len(view.session.space.events.time))
        for slot, values in VALUES_BY_SLOT.items():
            for value in values:
                value_mask = view.assessment.decisions.get_value_mask(slot, value)
                document_count = int(np.count_nonzero(value_mask & present_mask))
                self._labelled_documents.add_metric([space_name, slot, value], document_count)


def _create_gauge(name: str, description: str, *extra_labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"ebbtide_{name}", description, labels=["space", *extra_labels])


def _create_counter(name: str, description: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"ebbtide_{name}", description, labels=["space"])
