"""The network protocols. Each opens one kind of URL, and none can open a local file."""
