dataset.known_classes: 5
