"""One reader to a file. A class with a `name` here is a data set that recipes can use."""
