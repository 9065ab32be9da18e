"""Whole programs, in a module for each field."""

from . import (
    derivatives,
    dynamic_programming,
    everyday,
    finance,
    graphs,
    molecules,
    neighbours,
    networks,
    pde,
    signals,
    transport,
)

CASES = [
    *pde.CASES,
    *signals.CASES,
    *molecules.CASES,
    *finance.CASES,
    *transport.CASES,
    *graphs.CASES,
    *dynamic_programming.CASES,
    *networks.CASES,
    *derivatives.CASES,
    *neighbours.CASES,
    *everyday.CASES,
]
