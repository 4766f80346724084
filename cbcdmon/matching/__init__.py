"""Voting, temporal matching, verification and fusion."""
