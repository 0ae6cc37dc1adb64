dataset.known_classes: 100
