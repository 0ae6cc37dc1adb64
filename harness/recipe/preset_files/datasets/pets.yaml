dataset.known_classes: 19
