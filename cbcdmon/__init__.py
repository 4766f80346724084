"""Content-based copy detection for live broadcast streams."""
