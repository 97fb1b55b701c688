"""Small complete numerical programs."""

import math

import numpy as np


def orbit_fit(elements, times, observed):
    """Kepler's equation by Newton iteration to convergence, inside a least-squares loss."""
    period, eccentricity, amplitude = elements
    loss = 0.0
    for t, y in zip(times, observed):
        mean_anomaly = (2.0 * math.pi * t / period) % (2.0 * math.pi)
        anomaly = mean_anomaly if eccentricity < 0.8 else math.pi
        for _ in range(50):
            residual = anomaly - eccentricity * math.sin(anomaly) - mean_anomaly
            step = residual / (1.0 - eccentricity * math.cos(anomaly))
            anomaly -= step
            if abs(step) < 1e-13:
                break
        true_anomaly = 2.0 * math.atan2(
            math.sqrt(1.0 + eccentricity) * math.sin(anomaly / 2.0),
            math.sqrt(1.0 - eccentricity) * math.cos(anomaly / 2.0),
        )
        loss += (amplitude * (math.cos(true_anomaly) + eccentricity) - y) ** 2
    return loss


def implicit_heat_rod(conductivity, initial, steps):
    """Backward-Euler diffusion with a tridiagonal solve in reused work arrays."""
    n = len(initial)
    u = initial.copy()
    upper = np.empty(n)
    rhs = np.empty(n)
    for _ in range(steps):
        for i in range(n):
            west = conductivity[i - 1] if i > 0 else 0.0
            east = conductivity[i] if i < n - 1 else 0.0
            pivot = 1.0 + west + east
            source = u[i]
            if i > 0:
                pivot += west * upper[i - 1]
                source += west * rhs[i - 1]
            upper[i] = -east / pivot
            rhs[i] = source / pivot
        u[-1] = rhs[-1]
        for i in range(n - 2, -1, -1):
            u[i] = rhs[i] - upper[i] * u[i + 1]
        if u.max() - u.min() < 0.05:
            break
    return np.dot(u, u)


def transport_cost(points, targets, temperature):
    """Entropic optimal transport by alternating scaling until the marginals match."""
    difference = points[:, None, :] - targets[None, :, :]
    cost = np.sum(difference**2, axis=2)
    kernel = np.exp(-cost / temperature)
    a = np.full(len(points), 1.0 / len(points))
    b = np.full(len(targets), 1.0 / len(targets))
    v = np.ones(len(targets))
    iteration = 0
    while True:
        u = a / (kernel @ v)
        v = b / (kernel.T @ u)
        iteration += 1
        error = np.max(np.abs(u * (kernel @ v) - a))
        if error < 1e-13 or iteration >= 200:
            break
    plan = u[:, None] * kernel * v[None, :]
    return np.sum(plan * cost)


def reservoir_model(params, rain, flow):
    """A rainfall-runoff bucket with snow, overflow and a delay line, scored against observations."""
    capacity, drain, melt = params["capacity"], params["drain"], params["melt"]
    soil = 0.3 * capacity
    snow = 0
    delay = [0.0, 0.0]
    error = 0
    for day, (water, temperature) in enumerate(rain):
        if temperature < 0.0:
            snow += water
            water = 0.0
        elif snow > 0:
            released = min(snow, melt * temperature)
            snow -= released
            water += released
        soil += water
        overflow = max(soil - capacity, 0.0)
        soil -= overflow
        seepage = drain * soil**1.5
        soil -= seepage
        delay.append(overflow + seepage)
        discharge = delay.pop(0)
        if not np.isnan(flow[day]):
            error += (discharge - flow[day]) ** 2
    return error / len(rain)


_TIMES = np.array([0.3, 1.1, 2.6, 4.9, -0.8])
_SPEEDS = np.array([0.9, -0.2, -0.6, 0.4, 0.1])
_WEATHER = np.array([[1.0, 3.0], [2.0, -2.0], [0.2, 1.0], [2.5, 6.0], [0.0, 4.0], [0.4, 2.0], [0.0, 5.0]])
_FLOW = np.array([0.1, 0.2, np.nan, 0.5, 0.4, 1.8, 0.7])

CASES = {
    orbit_fit: [((3.7, 0.2, 1.1), _TIMES, _SPEEDS), ((5.3, 0.85, 0.7), _TIMES, _SPEEDS)],
    implicit_heat_rod: [
        (np.array([0.2, 0.5, 0.1, 0.3]), np.array([1.0, 0.0, 2.0, 0.5, -1.0]), 4),
        (np.array([2.0, 3.0]), np.array([1.0, 0.0, 2.0]), 50),
    ],
    transport_cost: [
        (np.array([[0.0, 0.1], [1.0, 0.4], [0.3, 0.9]]), np.array([[0.2, 0.2], [0.8, 0.7]]), 0.5),
        (np.array([[0.5, -0.3]]), np.array([[0.2, 0.2], [0.8, 0.7], [-0.4, 0.0]]), 1.0),
    ],
    reservoir_model: [
        ({"capacity": 2.0, "drain": 0.1, "melt": 0.6}, _WEATHER, _FLOW),
        ({"capacity": 20.0, "drain": 0.02, "melt": 0.05}, _WEATHER, _FLOW),
    ],
}
