"""Writes Grafana's dashboards: python -m k8s.dashboards"""

from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import StackingMode
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, DataSourceRef
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

FOLDER = Path(__file__).parent / "monitoring" / "dashboards"
_SOURCE = DataSourceRef("prometheus", "prometheus")
_LIVE = '{priority="live"}'
_QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}

Panel = timeseries.Panel | heatmap.Panel | stat.Panel


def rate(series: str, by: str = "") -> str:
    """Rates and buckets add up across replicas. Quantiles would not."""
    return f"sum by ({by}) (rate({series}[$__rate_interval]))"


def quantile(share: float, histogram: str, chosen: str = "", by: str = "") -> str:
    buckets = rate(f"{histogram}_bucket{chosen}", ", ".join(filter(None, ("le", by))))
    return f"histogram_quantile({share}, {buckets})"


def quantiles(histogram: str, chosen: str = "") -> dict[str, str]:
    return {name: quantile(share, histogram, chosen) for name, share in _QUANTILES.items()}


def mean(histogram: str, by: str = "") -> str:
    return f"{rate(f'{histogram}_sum', by)} / {rate(f'{histogram}_count', by)}"


def lines(title: str, unit: str, queries: dict[str, str], is_stacked: bool = False) -> Panel:
    panel = timeseries.Panel().title(title).unit(unit).min(0).height(8).span(12)
    panel.legend(common.VizLegendOptions().show_legend(True))
    if is_stacked:
        panel.stacking(common.StackingConfig().mode(StackingMode.NORMAL)).fill_opacity(30)
    for name, (legend, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(name).expr(query).legend_format(legend))
    return panel.datasource(_SOURCE)


def heat(title: str, unit: str, buckets: str) -> Panel:
    query = prometheus.Dataquery().ref_id("A").expr(rate(buckets, "le")).legend_format("{{le}}")
    panel = heatmap.Panel().title(title).calculate(False).y_axis(heatmap.YAxisConfig().unit(unit))
    panel.with_target(query.format(PromQueryFormat.HEATMAP))
    return panel.datasource(_SOURCE).height(8).span(12)


def figure(title: str, query: str) -> Panel:
    panel = stat.Panel().title(title).datasource(_SOURCE).decimals(0).height(4).span(12)
    return panel.with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())


def latency() -> list[Panel]:
    stages, queue = "monolift_stage_seconds", "monolift_queue_seconds"
    return [
        lines("Live requests, in the server", "s", quantiles("monolift_request_seconds", _LIVE)),
        heat("Live requests, by latency", "s", f"monolift_request_seconds_bucket{_LIVE}"),
        lines(
            "Mean by stage", "s", {"{{stage}}": mean(stages, "stage"), "queue": mean(queue)}, True
        ),
        lines("p99 by stage", "s", {"{{stage}}": quantile(0.99, stages, by="stage")}),
        lines("Queue time, p99", "s", {"{{priority}}": quantile(0.99, queue, by="priority")}),
        lines(
            "As callers see it, p99",
            "s",
            {"{{priority}}": quantile(0.99, "monolift_client_call_seconds", by="priority")},
        ),
    ]


def capacity() -> list[Panel]:
    requests, calls = "monolift_requests_total", "monolift_client_calls_total"
    failed = rate(requests + '{outcome!="answered"}', "outcome")
    batch = f"{rate('nv_inference_count', 'model')} / {rate('nv_inference_exec_count', 'model')}"
    return [
        figure("Ready replicas", "sum(monolift_ready)"),
        figure("Restarts of Triton", "sum(increase(monolift_restarts_total[$__range]))"),
        lines(
            "Answers",
            "reqps",
            {"{{priority}}": rate(requests + '{outcome="answered"}', "priority")},
            True,
        ),
        lines("Errors by cause", "reqps", {"{{outcome}}": failed}, True),
        lines(
            "Requests waiting, which the autoscaler follows",
            "short",
            {"{{instance}}": rate("monolift_queue_seconds_sum", "instance")},
        ),
        lines("Batch size", "short", {"{{model}}": batch}),
        lines("GPU use", "percentunit", {"{{instance}}": "nv_gpu_utilization"}),
        lines(
            "GPU memory",
            "percentunit",
            {"{{instance}}": "nv_gpu_memory_used_bytes / nv_gpu_memory_total_bytes"},
        ),
        lines(
            "Callers' outcomes",
            "reqps",
            {
                "{{outcome}}": rate(calls, "outcome"),
                "retries": rate("monolift_client_retries_total"),
            },
        ),
        lines(
            "Frames that jobs score a second",
            "short",
            {"{{outcome}}": rate("monolift_job_frames_total", "outcome")},
            True,
        ),
    ]


def model() -> list[Panel]:
    frames, empty = "monolift_frame_objects_count", 'monolift_frame_objects_bucket{le="0.0"}'
    versions = "sum by (model, runtime) (monolift_model_info)"
    by_class = f"{rate('monolift_objects_total', 'label')} / scalar({rate(frames)})"
    return [
        lines("Replicas by model", "short", {"{{model}} on {{runtime}}": versions}, True),
        lines("Objects in a frame", "short", {"{{label}}": by_class}, True),
        lines("Frames with no object", "percentunit", {"empty": f"{rate(empty)} / {rate(frames)}"}),
        lines("Mean score", "short", {"{{instance}}": mean("monolift_object_score", "instance")}),
        heat("Scores", "short", "monolift_object_score_bucket"),
        heat("Depths", "lengthm", "monolift_object_depth_meters_bucket"),
    ]


def files() -> dict[Path, str]:
    texts = {}
    for title, panels in (("Latency", latency), ("Capacity", capacity), ("Model health", model)):
        board = dashboard.Dashboard(title).uid(f"monolift-{panels.__name__}").tags(["monolift"])
        board.refresh("30s").time("now-1h", "now").tooltip(DashboardCursorSync.CROSSHAIR)
        for number, panel in enumerate(panels(), 1):
            board.with_panel(panel.id(number))
        text = JSONEncoder(sort_keys=True, indent=1).encode(board.build())
        texts[FOLDER / f"{panels.__name__}.json"] = text + "\n"
    return texts


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
