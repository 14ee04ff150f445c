"""The model written out again, and tried at every point of a space. It shares no code with the search."""

import itertools
import math

import numpy as np
from scipy.special import erfc

Q2 = 2.0**128
SPLITS = [(b, levels) for b in range(1, 65) for levels in range(1, 65) if b * levels <= 64]
CURVES = {128: (-0.025696778711484593, 2.675931372549016), 132: (-0.024891456582633045, 2.65734593837534)}


def secure(x, security):
    slope, bias = CURVES[security]
    return 4.0 ** max(slope * x + bias, -62)


class Model:
    """For one k, N and n. Each step gives its variance and its cost, for a decomposition or an array of them."""

    def __init__(self, k, size, n, security=128):
        self.k, self.size, self.n, self.d = k, size, n, k * size
        self.fresh, self.small = secure(self.d, security), secure(n, security)
        self.f = size * (math.log2(size) + 1)
        self.ms = (1 / 12 + n / 24) / (2 * size) ** 2 + (n / 48 - 1 / 12) / Q2

    def product(self, b, levels, v):
        k, size, d, (r, g) = self.k, self.size, self.d, terms(b, levels)
        small = d / 32 + (1 - d) ** 2 / 64 + 2**19.42277506 * levels * 4.0**b * size**2 * (k + 1)
        variance = (k + 1) * size * g * v + r * (1 + d / 2) / 24 + small / Q2
        return variance, (k + 1) * (levels + 1) * self.f + (k + 1) ** 2 * levels * size

    def rotation(self, b, levels):
        variance, cost = self.product(b, levels, self.fresh)
        return self.n * variance, self.n * cost

    def keyswitch(self, b, levels):
        r, g = terms(b, levels)
        return self.d * (r / 24 + g * self.small + 1 / (16 * Q2)), self.d * levels * (2 * self.n + 3) - self.n

    def packing(self, b, levels):
        d, (r, g) = self.d, terms(b, levels)
        variance = (d + 1) * g * self.fresh + r * (5 + d) / 48 + (d + (1 - d / 2) ** 2) / (16 * Q2)
        return variance, d * levels * (2 * d + 3) - d

    def lookups(self, br, ks, readings, count, dot_terms, whole=False):
        """A reading is the squared weights of inputs and of results, whether it switches, and its bits."""
        chances = [
            erfc(2.0 ** (-bits - 2) / np.sqrt(2 * (a * self.fresh + b * br[0] + switches * (ks[0] + self.ms)) + 1e-300))
            for a, b, switches, bits in readings
        ]
        with np.errstate(divide="ignore"):
            failure = -np.expm1(np.log1p(-np.array(chances)).sum(axis=0)) if whole else np.max(chances, axis=0)
        return dot_terms * self.d + count * (br[1] + ks[1]), failure

    def wop(self, br, ks, cb_split, pp, moduli, norm):
        widths = [math.ceil(math.log2(modulus)) for modulus in moduli]
        s, h, k, lc = sum(widths), min(sum(widths), math.log2(self.size)), self.k, cb_split[1]
        e, c = self.product(*cb_split, pp[0] + br[0] / 2)
        variance = norm**2 * s * 4 ** (max(widths) - 1) * e + ks[0] + self.ms
        each = ks[1] + lc * br[1] + (k + 1) * lc * pp[1] + (k + 1) ** 2 * lc * self.f
        cost = (s - len(moduli)) * (br[1] + ks[1]) + s * each + (2 ** (s - h) - 1 + h) * c
        return cost, erfc(1 / (4 * max(moduli)) / np.sqrt(2 * variance))


def terms(b, levels):
    return 4.0 ** (-b * levels) - 1 / Q2, levels * (4.0**b + 2) / 12


def models(space, security):
    logs, masks, dimensions = (range(a, b + 1) for a, b in (space.log2_size, space.glwe_dimension, space.lwe_dimension))
    for log, k, n in itertools.product(logs, masks, dimensions):
        if k * 2**log >= 450:
            yield Model(k, 2**log, n, security)


def quietest(step):
    """For each number of levels, the base with the least variance. The cost does not depend on the base."""
    variances, _ = step(*np.array(SPLITS).T)
    return [min((v, s) for v, s in zip(variances, SPLITS, strict=True) if s[1] == n)[1] for n in range(1, 65)]


def best(outcomes, failure):
    """The least cost, and of those the least failure; or None."""
    found = []
    for costs, failures in outcomes:
        costs, failures = np.broadcast_arrays(costs, failures)
        if (valid := failures <= failure).any():
            least = costs[valid].min()
            found.append((least, failures[valid & (costs == least)].min()))
    return min(found, default=None)


def lookups(space, security, failure, *work):
    b, levels = np.array(SPLITS).T
    return best(
        (
            model.lookups(model.rotation(b[:, None], levels[:, None]), model.keyswitch(b, levels), *work)
            for model in models(space, security)
        ),
        failure,
    )


def wop(space, security, failure, moduli, norm):
    """Every circuit decomposition, with every number of levels for the rest that lowers the variance."""

    def options(step, axis):
        variances, costs = step(*np.array(quietest(step)).T)
        return [x[: variances.argmin() + 1].reshape(-1, *[1] * axis) for x in (variances, costs)]

    def outcome(m):
        br, ks, pp = options(m.rotation, 1), options(m.keyswitch, 2), options(m.packing, 3)
        return m.wop(br, ks, np.array(SPLITS).T, pp, moduli, norm)

    return best(map(outcome, models(space, security)), failure)


def steps_of(s):
    """A Solution's model, its rotation and its keyswitch."""
    m = Model(s.glwe_dimension, s.polynomial_size, s.lwe_dimension, s.security)
    return (
        m,
        m.rotation(s.bootstrap_base_log, s.bootstrap_levels),
        m.keyswitch(s.keyswitch_base_log, s.keyswitch_levels),
    )
