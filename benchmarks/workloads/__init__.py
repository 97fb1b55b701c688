"""The speed suite's workloads, as the plain Python and NumPy that a user would write.

`inputs(scale)` gives the arguments of a few calls, with `scale` times the usual steps, nodes or elements. What is timed
is the value and its gradient with respect to the first argument.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.workloads import networks, numerics
from benchmarks.workloads.calls import Calls


class Workload(NamedTuple):
    function: Callable[..., float]
    inputs: Callable[[int], Calls]


WORKLOADS = {
    "oscillator": Workload(numerics.oscillator, numerics.oscillator_inputs),
    "soft_dtw": Workload(numerics.soft_dtw, numerics.soft_dtw_inputs),
    "kalman": Workload(numerics.kalman, numerics.kalman_inputs),
    "particles": Workload(numerics.particles, numerics.particles_inputs),
    "heat": Workload(numerics.heat, numerics.heat_inputs),
    "wave": Workload(numerics.wave, numerics.wave_inputs),
    "treelstm": Workload(networks.treelstm, networks.treelstm_inputs),
    "char_lstm": Workload(networks.char_lstm, networks.char_lstm_inputs),
    "gru": Workload(networks.gru, networks.gru_inputs),
    "mlp": Workload(networks.mlp, networks.mlp_inputs),
}
