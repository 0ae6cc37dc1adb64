"""The only code that reads the hidden labels during a run."""
