dataset.known_classes: 50
