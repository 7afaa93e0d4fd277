"""Prints the times in ms to score data frames, as JSON. Usage: python_speed.py MODEL"""

import json
import statistics
import sys
import timeit

import dgm

model = dgm.load(sys.argv[1])
frame = model.sample(10_000).sample(1_000_000, replace=True)
row = frame[:1]
print(
    json.dumps(
        {
            "million": 1e3 * min(timeit.repeat(lambda: model.score(frame), number=1, repeat=2)),
            "row": 1e3 * statistics.median(timeit.repeat(lambda: model.score(row), number=1, repeat=1000)),
        }
    )
)
