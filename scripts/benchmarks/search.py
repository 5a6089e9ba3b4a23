"""Time a variable-precision search fit beside the field's method, each as a whole process.

Usage: python scripts/benchmarks/search.py DATA_FOLDER [--subject s04] [--peer PYTHON_WITH_PYVBMC]
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import pandas as pd
from timing import OBSERVERZOO, measure

SETTINGS = ["--set", "distractor=uniform", "--set", "period=180", "--set", "precision=variable"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--subject", default="s04")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer", help="a Python with pyvbmc and pandas")
    options = parser.parse_args()
    everyone = pd.read_csv(options.data / "mazyar2013_search_uniform" / "trials.csv")
    with tempfile.TemporaryDirectory() as scratch:
        folder, times = Path(scratch), []
        trials = folder / "trials.csv"
        everyone[everyone.subject == options.subject].to_csv(trials, index=False)
        for seed in range(options.seeds):
            seconds, megabytes = measure(
                *(OBSERVERZOO, "fit", "visual-search", trials, *SETTINGS, "--no-report"),
                *(
                    "--formula",
                    "sigma ~ 0 + C(set_size)",
                    "--out",
                    folder / str(seed),
                    "--seed",
                    seed,
                ),
            )
            times.append(seconds)
            print(f"observerzoo, seed {seed}: {seconds:.1f} s, {megabytes:.0f} MB")
        table = pd.read_csv(folder / "0" / "summary.csv", index_col=0)[["mean", "sd"]]
        if options.peer:
            script, out = Path(__file__).with_name("search_peer.py"), folder / "peer.json"
            seconds, megabytes = measure(options.peer, script, trials, out)
            peer = json.loads(out.read_text())
            print(f"simulation under PyVBMC: {seconds:.0f} s, {megabytes:.0f} MB")
            print(f"its likelihood evaluations: {peer['evaluations']}")
            print(f"ratio to our median: {seconds / statistics.median(times):.1f}")
            table = table.assign(peer_mean=peer["mean"], peer_sd=peer["sd"])
        print(table.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
