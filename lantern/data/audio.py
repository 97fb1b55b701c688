"""`read_audio`."""

from __future__ import annotations

import contextlib
import io

import numpy as np

from lantern.data.audio_lengths import require_whole
from lantern.data.sources import Source, name_and_contents, optional_module
from lantern.nn.options import whole

_BLOCK_FRAMES = 2**20
_UNKNOWN_LENGTH = 2**63 - 1


def read_audio(path: Source, sample_rate: int | None = None) -> tuple[np.ndarray, int]:
    """Return `(samples, rate)` for an audio file, given as a path or an open binary file. It needs the `data` extra.

    The samples are a float32 vector with full scale at 1, and channels are averaged. With `sample_rate`, they are
    resampled to it. It reads WAV, FLAC, MP3, Ogg and more, and raises `ValueError` for a damaged file.
    """
    wanted = None if sample_rate is None else whole("sample_rate", sample_rate)
    soundfile = optional_module("soundfile")
    name, contents = name_and_contents(path)
    try:
        samples, rate = _decoded(contents.getvalue())
    except soundfile.LibsndfileError as error:
        raise ValueError(f"cannot read {name}: it is damaged, or not audio ({error.error_string})") from None
    except ValueError as error:
        raise ValueError(f"cannot read {name}: {error}") from None
    if wanted is None or wanted == rate:
        return samples, rate
    return optional_module("soxr").resample(samples, rate, wanted), wanted


class _Contents(io.BytesIO):
    def seek(self, offset: int, whence: int = 0) -> int:
        """A damaged header can send libsndfile anywhere, and an exception here would only be printed."""
        with contextlib.suppress(ValueError, OverflowError):
            super().seek(offset, whence)
        return self.tell()


def _decoded(contents: bytes) -> tuple[np.ndarray, int]:
    class Stream(optional_module("soundfile").SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """Otherwise soundfile seeks after each block, which garbles the next samples of an MP3."""
            return False

    blocks = [np.zeros(0, np.float32)]
    with Stream(_Contents(contents)) as file:
        require_whole(file.format, contents, file.frames)
        # In blocks, since a damaged header can claim any length.
        while len(block := file.read(_BLOCK_FRAMES, "float32", always_2d=True)):
            blocks.append(block.mean(axis=1))
        samples = np.concatenate(blocks)
        if file.format == "FLAC" and len(samples) < file.frames < _UNKNOWN_LENGTH:
            raise ValueError(f"it is truncated, with {len(samples)} of its {file.frames} samples")
        if not len(samples):
            raise ValueError("it has no samples, or its header was never finished")
        return samples, file.samplerate
