"""Packets in, findings out: no clock, sockets or asyncio."""
