"""Sources, the timeline, the packet buffer and selective decoding."""
