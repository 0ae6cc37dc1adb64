"""One method to a file. A class with a `name` here is a method that recipes can use; a user's derives from `Method`."""

from harness.methods.base import Batch, Method, Step

__all__ = ["Batch", "Method", "Step"]
