"""Features of images, from a pretrained vision model."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from eddycast.core.errors import InputError
from eddycast.core.options import Precision
from eddycast.ops.device import pick_dtype

BATCH_PIXELS = 2**19


class ImageFeatures:
    """`name` is a model on the Hugging Face Hub, or a folder. No code of the model's is run."""

    def __init__(self, name: str, size: int, device: torch.device, precision: Precision) -> None:
        try:
            import transformers
        except ImportError:
            raise InputError(
                'scoring images needs transformers; run pip install ".[images]"'
            ) from None
        transformers.logging.disable_progress_bar()
        try:
            path = transformers.utils.cached_file(name, "preprocessor_config.json")
            settings = json.loads(Path(path).read_bytes())
            self._mean, self._std = (
                torch.tensor(settings[key], device=device)[:, None, None]
                for key in ("image_mean", "image_std")
            )
            self._dtype = pick_dtype(precision, device)
            self._model = transformers.AutoModel.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False
            ).to(device, self._dtype)
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"cannot load the feature model {name!r}; check its name and the network, or give "
                "--features a folder with its safetensors weights"
            ) from error
        self._size, self._device = size, device

    @torch.no_grad()
    def __call__(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """Return `(image, feature)` for blocks `(image, channel, y, x)` of values 0 to 255."""
        found = []
        for block in blocks:
            for images in torch.tensor(block).split(max(1, BATCH_PIXELS // self._size**2)):
                pixels = images.to(self._device, torch.float32).round() / 255
                pixels = functional.interpolate(
                    pixels, (self._size,) * 2, mode="bicubic", antialias=True
                )
                pixels = ((pixels.clamp(0, 1) - self._mean) / self._std).to(self._dtype)
                try:
                    found.append(self._model(pixel_values=pixels).pooler_output.flatten(1))
                except ValueError:
                    raise InputError(
                        f"the feature model refuses {self._size} pixels; set feature_size"
                    ) from None
        return torch.cat(found).float().cpu().numpy()
