"""Writes the simulated tables of the guides in docs/guides into the working directory."""

import csv
import datetime
import math
import random
import struct
from collections.abc import Iterable
from pathlib import Path

Row = dict[str, object]
generator = random.Random(0)


def write_table(name: str, rows: Iterable[Row]) -> None:
    first, *rest = rows
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, list(first), lineterminator="\n")
        writer.writeheader()
        writer.writerows([first, *rest])


def simulate_patient(index: int) -> Row:
    """Cholesterol is measured less often in the young, so it is missing at random."""
    is_male, is_smoker = generator.random() < 0.5, generator.random() < 0.25
    age = round(18 + 70 * generator.betavariate(2, 2))
    height = generator.gauss(177 if is_male else 164, 6)
    body_mass_index = generator.lognormvariate(math.log(22 + 0.07 * age), 0.1)
    systolic = generator.gauss(70 + 0.5 * age + 1.2 * body_mass_index + 8 * is_smoker, 3 + age / 15)
    cholesterol = generator.gauss(1.5 + 0.03 * age + 0.08 * body_mass_index, 0.4)
    risk = 1 / (1 + math.exp(7.5 - 0.12 * age - 0.5 * (body_mass_index - 28)))
    return {
        "patient": f"P{index:04}",
        "visit": datetime.date(2024, 1, 1) + datetime.timedelta(generator.randrange(730)),
        "sex": "male" if is_male else "female",
        "age": age,
        "smoker": "yes" if is_smoker else "no",
        "height": round(height),
        "weight": round(body_mass_index * (height / 100) ** 2, 1),
        "systolic": round(systolic),
        "cholesterol": "" if generator.random() < (0.4 if age < 45 else 0.1) else round(cholesterol, 2),
        "diabetes": "yes" if generator.random() < risk else "no",
    }


def simulate_field() -> Row:
    """Each unit of irrigation adds 0.02 to the harvest, but dry fields are irrigated more."""
    rain = generator.gauss(500, 80)
    irrigation = generator.gauss(400 - 0.4 * rain, 25)
    moisture = generator.gauss(0.05 * rain + 0.04 * irrigation, 1)
    harvest = generator.gauss(0.5 * moisture - 6, 0.5)
    values = {"rain": rain, "irrigation": irrigation, "moisture": moisture, "harvest": harvest}
    return {name: round(value, 2) for name, value in values.items()}


def simulate_decay() -> Row:
    """Draws two parameters from their prior, and measures amplitude exp(-rate t) with noise."""
    amplitude, rate = generator.uniform(5, 15), generator.uniform(0.1, 1)
    data = {f"y{t}": generator.gauss(amplitude * math.exp(-rate * t), 0.2) for t in (1, 2, 3)}
    return {name: round(value, 4) for name, value in ({"amplitude": amplitude, "rate": rate} | data).items()}


def write_disc_images(name: str, count: int, size: int = 16) -> None:
    """Writes an IDX file of black-and-white images, each with one disc."""
    pixels = bytearray()
    for _ in range(count):
        center, radius = [generator.uniform(4, size - 5) for _ in range(2)], generator.uniform(2, 4)
        pixels.extend(255 * (math.dist(divmod(i, size), center) < radius) for i in range(size * size))
    Path(name).write_bytes(struct.pack(">4I", 0x803, count, size, size) + pixels)


write_table("patients.csv", map(simulate_patient, range(1, 2001)))
new_patients = [simulate_patient(index) for index in range(2001, 2501)]
new_patients[1]["systolic"] = 14  # a digit is missing
new_patients[3]["weight"] = round(2.2 * float(str(new_patients[3]["weight"])), 1)  # in pounds
write_table("new_patients.csv", new_patients)
write_table("fields.csv", (simulate_field() for _ in range(3000)))
write_table("simulations.csv", (simulate_decay() for _ in range(3000)))
write_table("new_simulations.csv", (simulate_decay() for _ in range(300)))
write_disc_images("discs.idx", 3000)
