"""Using a finished run: its model, its answer for new images, and its export as an MLflow model."""
