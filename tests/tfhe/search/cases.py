from hypothesis import strategies as st

from gpukit import tfhe

failures = st.sampled_from([0.1, 0.01, 6.3e-5, 1e-9, 2.0**-40, 2.0**-128])
securities = st.sampled_from([128, 132])


@st.composite
def spaces(draw, logs=(9, 13), most_rings=3, most_dimensions=6):
    """Small ones, in which n is about where the answers lie."""
    log, k, n = draw(st.integers(*logs)), draw(st.integers(1, 4)), draw(st.integers(500, 1100))
    more_logs, more_masks = draw(st.sampled_from([(a, b) for a in range(3) for b in range(3) if a + b < most_rings]))
    return tfhe.Space(
        log2_size=(log, log + more_logs),
        glwe_dimension=(k, k + more_masks),
        lwe_dimension=(n, n + draw(st.integers(0, most_dimensions - 1))),
        max_large_dimension=2**21,
    )


def around(solution, reach=3):
    """A space in which the least n is not simply the first."""
    log, k, n = solution.polynomial_size.bit_length() - 1, solution.glwe_dimension, solution.lwe_dimension
    return tfhe.Space(
        log2_size=(log, log + 1),
        glwe_dimension=(max(k - 1, 1), k),
        lwe_dimension=(max(n - reach, 450), n + reach),
        max_large_dimension=2**21,
    )
