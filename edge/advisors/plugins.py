"""Back ends that other packages offer. One is loaded only in a worker, and only if the site file names it."""

from importlib.metadata import entry_points
from importlib.util import find_spec

from edge.advisors.interface import Backend
from edge.site.advisors import MODEL

GROUP = "vpp_edge.advisors"


class NotInstalled(ImportError):
    pass


def lack_of(name: str) -> str | None:
    """What stands in the way of a back end here, as the end of a sentence. It imports nothing."""
    if name == MODEL:
        is_installed = find_spec("onnxruntime") and find_spec("onnx")
        return None if is_installed else 'needs an extra; in a clone, run `pip install ".[model]"`'
    return None if entry_points(group=GROUP, name=name) else f"is not an installed entry point of {GROUP}"


def load(name: str) -> Backend:
    if lack := lack_of(name):
        raise NotInstalled(f"{name} {lack}.")
    backend: Backend = entry_points(group=GROUP)[name].load()()
    return backend
