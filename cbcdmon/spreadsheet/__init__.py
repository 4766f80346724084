"""CSV as spreadsheets really save it: tables, dates and durations in, safe cells out."""
