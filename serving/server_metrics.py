"""The one page that Prometheus scrapes: the workers' counts, the launcher's, and Triton's own."""

from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Info, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector


class ServerMetrics:
    """Counts outlive a restart of Triton, and the page is there while Triton is not."""

    def __init__(self, folder: Path, triton_port: int) -> None:
        folder.mkdir()
        self.environment = {"PROMETHEUS_MULTIPROC_DIR": str(folder)}
        self.triton_port, self._registry = triton_port, CollectorRegistry()
        registry = self._registry
        MultiProcessCollector(registry, str(folder))
        self.ready = Gauge("monolift_ready", "1 while requests are answered.", registry=registry)
        self.restarts = Counter("monolift_restarts", "Of Triton.", registry=registry)
        self.model = Info("monolift_model", "What is served, and on what.", registry=registry)

    def page(self) -> bytes:
        page = generate_latest(self._registry)
        with (
            suppress(OSError, HTTPException),
            closing(HTTPConnection("127.0.0.1", self.triton_port, timeout=2)) as triton,
        ):
            triton.request("GET", "/metrics")
            page += triton.getresponse().read()
        return page
