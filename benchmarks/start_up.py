"""How long the command takes to start, beside importing NumPy."""

import sys

from harness import SHAPEPRIOR, print_markdown, run

COMMANDS = {
    "python -c 'import numpy'": (sys.executable, "-c", "import numpy"),
    "shapeprior --help": (*SHAPEPRIOR, "--help"),
    "shapeprior segment --help": (*SHAPEPRIOR, "segment", "--help"),
}

if __name__ == "__main__":
    rounds = [[run(*command).seconds for command in COMMANDS.values()] for _ in range(15)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    print_markdown(
        [
            {"command": f"`{name}`", "best of 15, ms": round(1000 * time), "ratio": f"{time / best[0]:.2f}"}
            for name, time in zip(COMMANDS, best, strict=True)
        ]
    )
