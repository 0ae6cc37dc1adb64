"""k-means and its semi-supervised forms, Ward's linkage, mean shift, and estimates of the number of classes."""
