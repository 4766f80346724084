"""The asyncio daemon: workers, journal, publishing, metrics and the HTTP API."""
