"""Instruction counts and modelled cycles in the aarch64 LiteRT, for hosts without an Arm CPU."""
