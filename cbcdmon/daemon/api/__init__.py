"""The HTTP API under /api/v1, and the server that also carries the console and the metrics."""
