"""See what each colour step costs and keeps on your own cloud, then let the encoder find one for a quality.

python examples/choose_q.py scan.ply
"""

import sys

import pcac_plugin as pcac

cloud = pcac.read(sys.argv[1])

print(f"{'q':>5} {'bytes':>12} {'luma dB':>8}")
print(f"{'exact':>5} {len(pcac.encode(cloud)):>12,}")
for q in (4, 8, 16, 32, 64):
    data = pcac.encode(cloud, q=q)
    print(f"{q:>5} {len(data):>12,} {pcac.compare(cloud, pcac.decode(data)).psnr.y:>8.1f}")

print(f"psnr=38 chooses q = {pcac.info(pcac.encode(cloud, psnr=38)).q:.1f}")
