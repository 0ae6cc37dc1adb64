"""The trunk's output on disk: the evaluation cache and the view bank."""
