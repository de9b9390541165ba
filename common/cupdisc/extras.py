"""The check for the optional `[monai]` dependencies, which a plain install lacks."""

from __future__ import annotations

from importlib.util import find_spec

from cupdisc.errors import InputError

MONAI_EXTRA_MODULES = (
    "torch",
    "monai",
    "ignite",
    "fire",
    "numba",
    "onnx",
    "onnxscript",
    "skimage",
    "sklearn",
    "tensorboard",
    "timm",
    "torchvision",
)


class MissingExtraError(InputError):
    """`feature` needs the `[monai]` extra, of which `module_name` is not installed."""

    def __init__(self, feature: str, module_name: str) -> None:
        super().__init__(feature, module_name)  # pickle rebuilds the error from these arguments
        self.feature = feature
        self.module_name = module_name

    def __str__(self) -> str:
        return (
            f"{self.feature} needs the [monai] extra ({self.module_name} is not installed); "
            'run `pip install ".[monai]"` in a clone of cupdisc'
        )


def require_monai_extra(feature: str) -> None:
    """Check that the `[monai]` extra is installed, without importing it.

    Args:
        feature: the subject of the error message, such as "--device cuda".

    Raises:
        MissingExtraError: a module of the extra is not installed.
    """
    for module_name in MONAI_EXTRA_MODULES:
        if find_spec(module_name) is None:
            raise MissingExtraError(feature, module_name)
