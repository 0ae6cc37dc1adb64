dataset.task: ncd
dataset.known_classes: 555
