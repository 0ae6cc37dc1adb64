dataset.known_classes: 5
train.flip: false  # a mirrored digit is not that digit
