"""References and their indexes, in LMDB."""
