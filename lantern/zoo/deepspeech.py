"""Deep Speech 2 (Amodei and others, 2015): from a spectrogram to the chances of each character at each frame."""

from __future__ import annotations

import numpy as np

from lantern import nn
from lantern.nn.options import whole
from lantern.zoo.weights import Source, classifier

CHANNELS, CEILING = 32, 20.0
CHARACTERS = 29  # the blank, the space, the apostrophe and the letters


class DeepSpeech2(nn.Module):
    """What `deepspeech2` returns: two convolutions, and then bidirectional recurrent layers with batch norm."""

    def __init__(self, num_classes: int, frequencies: int, hidden_size: int, num_layers: int, cell: str) -> None:
        super().__init__()
        kinds = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
        if cell not in kinds:
            raise ValueError(f"cell must be 'rnn', 'gru' or 'lstm', not {cell!r}")
        self.conv1 = nn.Conv2d(1, CHANNELS, (41, 11), stride=(2, 2), padding=(20, 5), bias=False)
        self.bn1 = nn.BatchNorm2d(CHANNELS)
        self.conv2 = nn.Conv2d(CHANNELS, CHANNELS, (21, 11), stride=(2, 1), padding=(10, 5), bias=False)
        self.bn2 = nn.BatchNorm2d(CHANNELS)
        features = CHANNELS * ((whole("frequencies", frequencies) + 3) // 4)
        inputs = [features] + [hidden_size] * (whole("num_layers", num_layers) - 1)
        self.rnns = [kinds[cell](size, hidden_size, bidirectional=True) for size in inputs]
        self.norms = [nn.BatchNorm1d(hidden_size) for _ in inputs]
        self.fc = nn.Linear(hidden_size, num_classes, bias=False)

    def forward(self, spectrograms: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `(log_probs, lengths)` for `nn.ctc_loss`, from spectrograms shaped (batch, frequencies, frames).

        `lengths` has each item's number of frames. The log-probabilities are shaped (frames, batch, classes), with half
        as many frames.
        """
        if spectrograms.ndim != 3 or np.shape(lengths) != spectrograms.shape[:1]:
            raise ValueError(
                f"DeepSpeech2 needs the shapes (batch, frequencies, frames) and (batch,), not {spectrograms.shape}"
                f" and {np.shape(lengths)}"
            )
        x, lengths = _up_to(np.asarray(lengths), spectrograms[:, None]), (np.asarray(lengths) + 1) // 2
        x = _up_to(lengths, nn.hardtanh(self.bn1(self.conv1(x)), 0.0, CEILING))
        x = _up_to(lengths, nn.hardtanh(self.bn2(self.conv2(x)), 0.0, CEILING))
        batch, channels, bands, frames = x.shape
        x = x.transpose(3, 0, 1, 2).copy().reshape(frames, batch, channels * bands)
        for rnn, norm in zip(self.rnns, self.norms, strict=True):
            both, size = rnn(x, lengths=lengths)[0], rnn.weight_hh_l0.shape[1]
            x = norm((both[:, :, :size] + both[:, :, size:]).reshape(frames * batch, size)).reshape(frames, batch, size)
        return nn.log_softmax(self.fc(x)), lengths


def _up_to(lengths: np.ndarray, images: np.ndarray) -> np.ndarray:
    """With zeros past each item's end, so that the padding of a batch changes nothing."""
    return np.where((np.arange(images.shape[3]) < lengths[:, None])[:, None, None], images, 0)


def deepspeech2(
    num_classes: int | None = None,
    *,
    frequencies: int = 161,
    hidden_size: int = 1024,
    num_layers: int = 3,
    cell: str = "gru",
    pretrained: Source = None,
) -> DeepSpeech2:
    """Deep Speech 2, which maps a spectrogram to the log-probabilities of each character at each frame.

    By default it has 29 characters, of which the first is the blank. 161 frequencies suit 20 ms windows at 16 kHz.
    `cell` is `"rnn"`, `"gru"` or `"lstm"`. It starts in training mode.
    """

    def make(classes: int) -> DeepSpeech2:
        return DeepSpeech2(classes, frequencies, hidden_size, num_layers, cell)

    return classifier(make, "fc", num_classes, pretrained, CHARACTERS)
