"""One method to a file. A class with a `name` here is a method that recipes can use. The interface is private."""
