"""The report's tables, as plain text and numbers that any format can set."""
