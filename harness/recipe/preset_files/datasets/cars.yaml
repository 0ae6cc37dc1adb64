dataset.known_classes: 98
