"""Configures the nodes of a cluster."""


def node_toml(
    address: str, cluster: str, node: str, session_seconds: float = 10, secret: str = "a" * 16
) -> str:
    return f"""
[kafka]
bootstrap_servers = "{address}"
topic = "{cluster}.alerts"

[cluster]
name = "{cluster}"
node = "{node}"
secret = "{secret}"
session_seconds = {session_seconds}
"""
