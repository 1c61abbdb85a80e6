"""A stand-in for a short simulation: estimates pi from random points, and prints the estimate."""

import random
import sys

points, seed = int(sys.argv[1]), int(sys.argv[2])
draw = random.Random(seed).random
print(4 * sum(draw() ** 2 + draw() ** 2 < 1 for _ in range(points)) / points)
