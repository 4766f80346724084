"""The papers' profiles, which decode everything and sample it uniformly."""
