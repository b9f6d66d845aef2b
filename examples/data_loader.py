"""Feed a folder of coloured .pcac files to PyTorch, as batches of 2,048 points a cloud.

python examples/data_loader.py packed/
"""

import sys
from pathlib import Path

import numpy as np
import torch

import pcac_plugin as pcac


class Clouds(torch.utils.data.Dataset):
    def __init__(self, folder, points=2048):
        self.paths, self.points = sorted(Path(folder).rglob("*.pcac")), points

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        # Other attributes are not decoded, and the loader's workers already fill the cores.
        cloud = pcac.read(self.paths[index], attributes=["colors"], threads=1)
        cloud = cloud.take(torch.randint(len(cloud), (self.points,)).numpy())
        positions = cloud.positions - cloud.positions.mean(axis=0)  # float32 is too coarse for map coordinates
        colors = cloud.attributes["colors"] / cloud.full_color()
        return positions.astype(np.float32), colors.astype(np.float32)


if __name__ == "__main__":
    for positions, colors in torch.utils.data.DataLoader(Clouds(sys.argv[1]), 8, shuffle=True, num_workers=2):
        print(f"positions {tuple(positions.shape)}, colours {colors.min():.2f} to {colors.max():.2f}")
