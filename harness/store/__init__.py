"""The runs' own folders: the record of what was trained, from which MLflow and the reports are fed."""
