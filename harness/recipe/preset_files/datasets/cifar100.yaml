dataset.known_classes: 80
