"""Occam's bound: a predictor that few bits describe cannot have fitted its training rows by chance."""

from normnet.certify.occam.blueprint import Blueprint, Schema
from normnet.certify.occam.code import decode, encode

__all__ = ["Blueprint", "Schema", "decode", "encode"]
