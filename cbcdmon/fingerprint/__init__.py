"""Features of pictures and sound."""
