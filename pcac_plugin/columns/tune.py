import numpy as np
P = np.zeros(32)
P[12], P[17] = 3, 4
