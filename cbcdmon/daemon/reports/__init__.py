"""What aired and what was not watched, read from the journal, and compared with bookings."""

# How far from its booked time a spot may start, as spots move within their break. Raising it lets
# a spot in the next break pass for the booked one.
TOLERANCE_S = 300.0
