"""Accuracy, time and memory of whole commands on the labelled sets, beside the peers' from the same run."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import SETS, SHAPEPRIOR, data_folder, linked_copies, machine, print_markdown, run

import shapeprior

PEERS = Path(__file__).parent / "peers"


def accuracy(predicted: Path, data: Path) -> dict[str, object]:
    """Over the scans that were segmented."""
    truth = predicted.with_name("truth")
    truth.mkdir()
    for path in sorted((data / "test/labels").iterdir())[: len(list(predicted.iterdir()))]:
        (truth / path.name).symlink_to(path)
    scores = shapeprior.score(predicted, truth)
    summary = scores.summary
    return {
        "scans": summary["cases"],
        "Dice": f"{summary['dice']:.4f}",
        "worst": f"{summary['worst_dice']:.3f}",
        "median HD95": f"{summary['median_hd95']:.2f} {summary['unit']}",
        "volume bias %": " ".join(
            f"{100 * row['volume_bias']:+.1f}" for row in scores.by_label if row["cases"]
        ),
    }


def ours(data: Path, cases: int, seed: int, work: Path) -> tuple[dict[str, object], float, float]:
    """A further scan, with its files and report, is timed from the test scans thrice over against once."""
    scans = sorted((data / "test/images").iterdir())
    training = run(
        *SHAPEPRIOR, "train", data / "train", "--cases", cases, "--seed", seed, "-o", work / "model"
    )
    segment = (*SHAPEPRIOR, "segment", work / "model")
    once = run(*segment, data / "test/images", "-o", work / "once")
    thrice = run(*segment, linked_copies(scans, 3 * len(scans), work / "copies"), "-o", work / "thrice")
    per_scan = (thrice.seconds - once.seconds) / (2 * len(scans))
    row = accuracy(work / "once/labels", data) | {
        "train s": f"{training.seconds:.1f}",
        "scan s": f"{per_scan:.3f}",
    }
    return row | {"peak MB": round(max(training.megabytes, thrice.megabytes))}, training.seconds, per_scan


def warm_up(data: Path, work: Path) -> None:
    """Compile what this set needs, and bring the libraries into the disk cache."""
    run(*SHAPEPRIOR, "train", data / "train", "--cases", 2, "-o", work / "model")
    run(
        *SHAPEPRIOR,
        "segment",
        work / "model",
        *sorted((data / "test/images").iterdir())[:8],
        "-o",
        work / "warm",
    )


def peer_commands(asked: argparse.Namespace) -> Iterator[tuple[str, str, list[object]]]:
    for steps in asked.steps if "unet" in asked.peers else ():
        yield f"U-Net, {steps} steps", "unet.py", ["--steps", steps]
    if "atlas" in asked.peers:
        yield "multi-atlas", "multi_atlas.py", ["--scans", asked.atlas_scans]


def compare(name: str, cases: int, asked: argparse.Namespace, work: Path) -> Iterator[dict[str, object]]:
    data = data_folder(name)
    cases = min(cases, len(list((data / "train/images").iterdir())))
    heading = {"set": name, "cases": cases}
    for seed in asked.seeds:
        row, train_s, scan_s = ours(data, cases, seed, Path(tempfile.mkdtemp(dir=work)))
        yield heading | {"method": f"shapeprior, seed {seed}"} | row
    for method, script, options in peer_commands(asked):
        labels = Path(tempfile.mkdtemp(dir=work), "labels")
        finished = run(asked.peer_python, PEERS / script, data, labels, "--cases", cases, *options)
        times = json.loads(finished.output.splitlines()[-1])
        yield {
            **heading,
            "method": method,
            **accuracy(labels, data),
            "train s": f"{times['train_s']:.0f} ({times['train_s'] / train_s:.1f}×)"
            if times["train_s"]
            else "",
            "scan s": f"{times['scan_s']:.3f} ({times['scan_s'] / scan_s:.1f}×)",
            "peak MB": round(finished.megabytes),
        }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--sets", nargs="+", default=SETS, help="folders in SHAPEPRIOR_DATA")
    parser.add_argument("--cases", nargs="+", type=int, default=[10], help="training cases; 99 means all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="shapeprior's seeds")
    parser.add_argument(
        "--peers", nargs="*", choices=["unet", "atlas"], default=["unet", "atlas"], help="or none"
    )
    parser.add_argument("--steps", nargs="+", type=int, default=[1000], help="the U-Net's training steps")
    parser.add_argument(
        "--atlas-scans", type=int, default=2, help="test scans for multi-atlas, which is slow"
    )
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has the peers' packages")
    asked = parser.parse_args()

    rows = []
    for name in asked.sets:
        with tempfile.TemporaryDirectory() as work:
            warm_up(data_folder(name), Path(work))
            for cases in asked.cases:
                for row in compare(name, cases, asked, Path(work)):
                    print(*row.values(), sep=" | ", file=sys.stderr)
                    rows.append(row)
    print(
        f"{machine()}. In brackets: times as long as shapeprior. The peers' times leave out their imports.\n"
    )
    print_markdown(rows)


if __name__ == "__main__":
    main()
