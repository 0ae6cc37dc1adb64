dataset.known_classes: 341
