"""Uses what export.cpp wrote. It needs PyTorch, and nothing of dgm's."""

import math
import sys

import torch

model = torch.jit.load("normal.pt")
x = model.sample(10_000)
log_prob = model.log_prob(x)

exact = -math.log(2 * math.pi * math.e * 4)
print(model.columns, f"mean score: {log_prob.mean():.3f}", f"exactly: {exact:.3f}", sep="\n")
sys.exit(0 if abs(log_prob.mean() - exact) < 0.08 and abs(x.mean() - 3) < 0.1 else 1)
