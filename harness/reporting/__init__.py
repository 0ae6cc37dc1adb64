"""From the store's results to statistics, tables, figures and a page. Nothing here imports torch or MLflow."""
