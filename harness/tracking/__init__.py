"""The only code that knows MLflow. It is fed from the journals, so training never waits for it."""
