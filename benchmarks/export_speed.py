"""Prints the median job times of a TorchScript export in ms, as JSON. Usage: export_speed.py FILE.pt"""

import json
import sys

import torch
from tools import measure_milliseconds

ROWS = 4096

torch.set_num_threads(2)
model = torch.jit.load(sys.argv[1])
rows = model.sample(ROWS)
jobs = {"score": lambda: model(rows), "sample": lambda: model.sample(ROWS)}
print(json.dumps({name: measure_milliseconds(job, seconds=2) for name, job in jobs.items()}))
