"""Download the small packages that `make gpu-check` needs on an offline machine that has torch's usual company."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.gpu_check import ROOT, WHEELS

# The machine must have these and their own dependencies. They are too large to carry, or come with those that are.
EXPECTED = (
    *("torch", "torchvision", "numpy", "scipy", "scikit-learn", "pandas", "pillow"),
    *("huggingface-hub", "safetensors", "pip"),
)
CARRIED = (
    *("timm", "pillow-heif", "platformdirs", "psutil", "ruamel.yaml", "filelock", "chardet"),
    *("pydantic", "pydantic-core", "annotated-types", "typing-inspection", "typing-extensions"),
    *("rich", "markdown-it-py", "mdurl", "pygments"),
    *("pytest", "pytest-xdist", "execnet", "iniconfig", "packaging", "pluggy", "hypothesis", "sortedcontainers"),
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check.wheels", description=__doc__)
    parser.add_argument("--python", default="{}.{}".format(*sys.version_info), help="that machine's, such as 3.12")
    parser.add_argument("--processor", default="x86_64", choices=["x86_64", "aarch64"], help="that machine's")
    parser.add_argument("--wheels", type=Path, default=WHEELS, help=f"default: {WHEELS.name}")
    arguments = parser.parse_args()
    folder = arguments.wheels
    for earlier in folder.glob("*.whl"):  # two versions of a package could not both be installed
        earlier.unlink()
    # pip matches a platform's tag exactly, so each version of glibc is named.
    tags = ["manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(17, 29))]
    options = [f"--platform={tag}_{arguments.processor}" for tag in tags]
    options += [f"--python-version={arguments.python}", "--only-binary=:all:", "--constraint", ROOT / "constraints.txt"]
    # Our own wheel is only for its version number: the code that is checked is the checkout's.
    for words in (["download", *options, "--dest", folder, *CARRIED], ["wheel", "--wheel-dir", folder, ROOT]):
        if subprocess.run([sys.executable, "-m", "pip", *words, "--quiet", "--no-deps"]).returncode:
            sys.exit("error: pip could not fetch the wheels")
    sizes = [path.stat().st_size for path in folder.glob("*.whl")]
    print(f"{folder} has {len(sizes)} wheels for Python {arguments.python}, of {sum(sizes) / 2**20:.1f} MiB in all.")
    print(f"Copy it with the checkout to a machine that has {', '.join(EXPECTED)}.")


if __name__ == "__main__":
    main()
