"""Drives the built program from outside. conftest.py has the fixtures, and shows a whole test."""

from .agent import REVISIONS, Agent, HttpError, RpcError, ToolError
from .box import BINARY, ROOT, Box
from .devices import Device, Program
from .waiting import PATIENCE, eventually

__all__ = [
    "BINARY",
    "PATIENCE",
    "REVISIONS",
    "ROOT",
    "Agent",
    "Box",
    "Device",
    "HttpError",
    "Program",
    "RpcError",
    "ToolError",
    "eventually",
]
