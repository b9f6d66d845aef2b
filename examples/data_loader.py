"""Feed a folder of LiDAR sweeps to PyTorch, as batches of x, y, z and intensity for 2,048 points a sweep.

Files of the instant effort read the fastest, and the workers compile nothing for them:

pcac encode velodyne/ packed/ --effort instant
python examples/data_loader.py packed/
"""

import sys
from pathlib import Path

import numpy as np
import torch

import pcac_plugin as pcac


class Sweeps(torch.utils.data.Dataset):
    def __init__(self, folder, points=2048):
        self.paths, self.points = sorted(Path(folder).rglob("*.pcac")), points

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        # Other attributes are not decoded, and the loader's workers already fill the cores.
        cloud = pcac.read(self.paths[index], attributes=["intensity"], threads=1)
        sample = cloud.take(torch.randint(len(cloud), (self.points,)).numpy())
        return sample.to_array("positions", "intensity", dtype=np.float32)


if __name__ == "__main__":
    for batch in torch.utils.data.DataLoader(Sweeps(sys.argv[1]), 8, shuffle=True, num_workers=2):
        print(f"a batch of {tuple(batch.shape)}, mean intensity {batch[..., 3].mean():.2f}")
