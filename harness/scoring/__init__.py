"""The only code that is handed the hidden labels."""
