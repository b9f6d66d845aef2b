"""Train the codec's models on what `python -m training.data` wrote, and install them in the package.

python -m training FOLDER [--effort fast] [--part octree] [--processes 2]
"""

from __future__ import annotations

import argparse
import functools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from pcac_plugin.model.efforts import LEARNED_EFFORTS
from training import store
from training.parts import PARTS, train_part
from training.recipes import RECIPES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effort", choices=LEARNED_EFFORTS, action="append", help="default: all")
    parser.add_argument("--part", choices=PARTS, action="append", help="default: all; the others keep their weights")
    parser.add_argument("--processes", type=int, default=2, help="each needs up to 8 GB; default: %(default)s")
    arguments = parser.parse_args()
    efforts, parts = arguments.effort or LEARNED_EFFORTS, arguments.part or PARTS
    jobs = [(effort, part) for effort, part in RECIPES if effort in efforts and part in parts]
    with ProcessPoolExecutor(arguments.processes, max_tasks_per_child=1) as pool:
        trained = dict(zip(jobs, pool.map(functools.partial(train_part, arguments.folder), jobs), strict=True))
    for effort in efforts:
        arrays = {name: array for part in parts for name, array in trained[effort, part].items()}
        print(f"{effort} is now model {store.install(effort, arrays)}")


if __name__ == "__main__":
    main()
