"""For people with images and no ground truth: sorting them, and keeping the model that did."""
