"""`read_image` and `ImageFolder`."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from lantern.data.sources import Source, name_and_contents, optional_module
from lantern.nn.options import Sizes, for_each_axis

_EXTENSIONS = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
# Any of these may be under any extension. Some of Pillow's other decoders start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")


def read_image(path: Source, size: Sizes | None = None) -> np.ndarray:
    """Read an image as upright RGB, in float32 from 0 to 1 and the shape `(3, height, width)`.

    `path` may also be an open binary file. With `size`, which is a side or `(height, width)`, the image is scaled to
    cover that, and the centre is kept. Transparent pixels go on white. It needs the `data` extra, and raises
    `ValueError` for a damaged file.
    """
    return _as_array(_decoded(path, _sides(size)))


def _sides(size: Sizes | None) -> tuple[int, ...] | None:
    return None if size is None else for_each_axis("size", size, 2)


def _decoded(source: Source, sides: tuple[int, ...] | None) -> Any:
    pillow, operations = optional_module("PIL.Image"), optional_module("PIL.ImageOps")
    name, contents = name_and_contents(source)
    try:
        image = _as_rgb(operations.exif_transpose(_opened(contents)))
    except pillow.UnidentifiedImageError:
        raise ValueError(f"cannot read {name}: it is damaged, or is none of {', '.join(_FORMATS)}") from None
    except Exception as error:  # decoders raise errors of many classes
        raise ValueError(f"cannot read the image {name}: {error}") from error
    return image if sides is None else operations.fit(image, sides[::-1], pillow.Resampling.BILINEAR)


def _opened(contents: IO[bytes]) -> Any:
    image = optional_module("PIL.Image").open(contents, formats=_FORMATS)
    if image.format == "PNG" and "transparency" in image.info:
        # Pillow scales these pixels to 8 bits, but not the colour that stands for a transparent one.
        stored_as, colour = image.tile[0][3], image.info["transparency"]
        if stored_as in ("L;2", "L;4"):
            image.info["transparency"] = colour * (85 if stored_as == "L;2" else 17)
        elif stored_as == "RGB;16B":
            image.info["transparency"] = tuple(channel >> 8 for channel in colour)
    if image.format == "BMP" and image.mode == "RGBA" and not image.getchannel("A").getbbox():
        return image.convert("RGB")  # many programs declare an alpha channel in a BMP, and leave it zero
    return image


def _as_rgb(image: Any) -> Any:
    pillow = optional_module("PIL.Image")
    if image.mode.startswith(("I", "F")):  # `convert` would clip these at 255, and not scale them
        white, pixels = 1 if image.mode == "F" else 2**16 - 1, np.asarray(image, np.float32)
        if not 0 <= pixels.min() <= pixels.max() <= white:
            raise ValueError(f"its pixels range from {pixels.min():g} to {pixels.max():g}, not within 0 to {white}")
        pixels = np.where(pixels == image.info.get("transparency"), white, pixels)
        image = pillow.fromarray(np.rint(pixels * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        ink = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), ink)
    return image.convert("RGB")


def _as_array(image: Any) -> np.ndarray:
    is_plain = image.mode in ("L", "RGB") and not image.has_transparency_data
    pixels = np.atleast_3d(np.asarray(image if is_plain else _as_rgb(image)))
    return np.divide(pixels.transpose(2, 0, 1), np.float32(255), order="C")


class ImageFolder:
    """A dataset of the images under `root/<class>/`, as items `(image, label)`. It needs the `data` extra.

    An image is what `read_image(path, size)` gives. `transform` gets a Pillow image in RGB, already at `size`; if it
    returns a Pillow image, that is made an array. It has torchvision's `classes`, `class_to_idx`, `samples` and
    `targets`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[int], Any] | None = None,
        *,
        size: Sizes | None = None,
    ) -> None:
        self.root, self.size = os.path.expanduser(root), _sides(size)
        self.transform, self.target_transform = transform, target_transform
        self.classes = [path.name for path in _entries(Path(self.root)) if path.is_dir()]
        if not self.classes:
            raise FileNotFoundError(f"{self.root} has no folders; put the images of each class in a folder of its name")
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        self.samples = [
            (path, label) for name, label in self.class_to_idx.items() for path in _images_under(Path(self.root, name))
        ]
        self.targets = [label for _, label in self.samples]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        image = _decoded(path, self.size)
        if self.transform is not None:
            image = self.transform(image)
        if isinstance(image, optional_module("PIL.Image").Image):
            image = _as_array(image)
        return image, label if self.target_transform is None else self.target_transform(label)


def _entries(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder)) if name[0] != "." and name not in _SYSTEM_FOLDERS]


def _images_under(top: Path) -> list[str]:
    """In torchvision's order: by folder, then by name."""
    found, pending = [], [top]
    entered = {top.parent.resolve()}  # links can lead in a circle
    while pending:
        folder = pending.pop()
        if folder.resolve() in entered:
            continue
        entered.add(folder.resolve())
        for path in _entries(folder):
            if path.is_dir():
                pending.append(path)
            elif path.suffix.lower() in _EXTENSIONS:
                found.append((str(folder), str(path)))
    if not found:
        raise FileNotFoundError(f"the class folder {top} has no images ({', '.join(_EXTENSIONS)}); fill or remove it")
    return [path for _, path in sorted(found)]
