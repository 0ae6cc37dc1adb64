# What the RAPL paper's experiments share. The rest comes from each method's preset: ResNet-50 at 448 pixels.
dataset: {task: ncd}
seeds: [0, 1, 2]
grid:
  dataset: [soyageing_r1, soyageing_r3, soyageing_r4, soyageing_r5, soyageing_r6]
