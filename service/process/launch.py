"""From settings to a running server. The order matters: libraries read the environment once."""

import logging
import os
from collections.abc import Callable
from tempfile import TemporaryDirectory

from ..settings import Settings
from .cpus import share_cpus
from .listener import bind, local_url

logger = logging.getLogger(__name__)


def launch(
    settings: Settings,
    prepare: Callable[[], None] = lambda: None,
    on_ready: Callable[[str], None] = lambda url: None,
) -> None:
    """Serve until stopped.

    `prepare` runs once the port is ours, and `on_ready` gets the URL once every worker is warm.
    """
    with (
        bind(settings.host, settings.port) as listener,
        TemporaryDirectory(prefix="asamblea-metrics-") as metrics,
    ):
        prepare()
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        workers = share_cpus(settings.workers)
        settings = settings.model_copy(update={"port": listener.getsockname()[1]})

        from .supervisor import Supervisor

        def announce() -> None:
            url, threads = local_url(settings.host, settings.port), os.environ["ASAMBLEA_THREADS"]
            logger.info("serving at %s (workers: %d, threads each: %s)", url, workers, threads)
            on_ready(url)

        Supervisor(settings, listener, workers).run(announce)
