"""What a grid costs here, beside a plain PyTorch loop: `python -m benchmarks.speed`."""
