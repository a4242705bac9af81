"""Settings and results from the SSDL paper.

Long, Chen, Yang, Huang and Li, "A novel self-training semi-supervised deep learning approach for
machinery fault diagnosis".
"""

from typing import NamedTuple


class PaperSetting(NamedTuple):
    hidden: tuple[int, ...]
    rounds: int
    """1 / ξ, or SSDL-SS's `iter`."""
    threshold: float | None = None


VARIANTS = ("SSDL-SS", "SSDL-SC", "SSDL-ES", "SSDL")

SETTINGS: dict[str, dict[str, PaperSetting]] = {
    "bd1": {
        "SSDL-SS": PaperSetting((500, 500), 10, 0.95),
        "SSDL-SC": PaperSetting((300, 300), 10),
        "SSDL-ES": PaperSetting((400, 400), 30),
        "SSDL": PaperSetting((300, 300), 10),
    },
    "bd2": {
        "SSDL-SS": PaperSetting((200, 200, 200), 5, 0.95),
        "SSDL-SC": PaperSetting((300, 300), 30),
        "SSDL-ES": PaperSetting((50, 50, 50), 15),
        "SSDL": PaperSetting((50, 50, 50), 30),
    },
    "bd3": {
        "SSDL-SS": PaperSetting((200, 200, 200), 10, 0.98),
        "SSDL-SC": PaperSetting((200, 200, 200), 30),
        "SSDL-ES": PaperSetting((50, 50, 50), 30),
        "SSDL": PaperSetting((300, 300), 30),
    },
    "bd4": {
        "SSDL-SS": PaperSetting((300, 300), 10, 0.88),
        "SSDL-SC": PaperSetting((250, 250, 250), 30),
        "SSDL-ES": PaperSetting((100, 100, 100), 30),
        "SSDL": PaperSetting((300, 300, 300), 30),
    },
    "pd1": {
        "SSDL-SS": PaperSetting((100, 100, 100), 5, 0.98),
        "SSDL-SC": PaperSetting((150, 100), 15),
        "SSDL-ES": PaperSetting((200, 100, 100), 15),
        "SSDL": PaperSetting((100, 100, 100), 30),
    },
    "pd2": {
        "SSDL-SS": PaperSetting((100, 100, 100), 10, 0.95),
        "SSDL-SC": PaperSetting((200, 100, 100), 15),
        "SSDL-ES": PaperSetting((200, 200, 100), 15),
        "SSDL": PaperSetting((100, 100, 100), 30),
    },
    "pd3": {
        "SSDL-SS": PaperSetting((300, 300), 10, 0.95),
        "SSDL-SC": PaperSetting((400, 300), 15),
        "SSDL-ES": PaperSetting((300, 300), 30),
        "SSDL": PaperSetting((300, 300), 15),
    },
    "pd4": {
        "SSDL-SS": PaperSetting((400, 400), 10, 0.95),
        "SSDL-SC": PaperSetting((400, 300), 30),
        "SSDL-ES": PaperSetting((400, 400), 15),
        "SSDL": PaperSetting((400, 400), 30),
    },
}
"""Tables 4 and 5."""

GRID_ROUNDS = (3, 5, 10, 15, 30)
GRID: dict[tuple[int, ...], tuple[float, ...]] = {
    (100,): (84.64, 87.38, 88.57, 86.25, 91.49),
    (200,): (90.18, 90.54, 90.14, 91.72, 91.88),
    (300,): (83.75, 89.73, 89.38, 90.18, 90.45),
    (400,): (84.94, 87.50, 92.50, 88.04, 91.25),
    (500,): (87.68, 86.52, 91.25, 87.50, 90.18),
    (600,): (82.77, 89.29, 91.61, 91.31, 90.63),
    (100, 100): (87.50, 95.24, 97.44, 96.13, 97.97),
    (200, 200): (94.88, 96.73, 96.07, 96.96, 98.57),
    (300, 300): (93.04, 96.25, 99.64, 98.87, 99.52),
    (400, 400): (92.50, 96.67, 99.22, 98.45, 99.64),
    (500, 500): (91.31, 96.61, 95.12, 94.11, 95.45),
    (600, 600): (93.45, 94.00, 96.72, 95.30, 96.07),
    (50, 50, 50): (87.56, 88.15, 94.65, 98.49, 96.79),
    (100, 100, 100): (90.30, 95.89, 95.77, 98.57, 98.87),
    (150, 150, 150): (91.34, 93.66, 93.66, 95.90, 95.72),
    (200, 200, 200): (92.14, 93.15, 94.64, 96.70, 95.18),
    (250, 250, 250): (91.70, 94.56, 93.84, 96.26, 98.04),
    (300, 300, 300): (94.40, 95.81, 98.67, 97.05, 97.80),
}
"""Table 3: mean accuracy on BD-1, by hidden layers and then by 1 / ξ."""

METHODS = ("MixMatch", "MT", "LTI", "SSDL", "BFS", "BSU")
ACCURACY = {
    "bd1": (98.46, 98.29, 99.02, 99.64, 82.32, 100.00),
    "bd2": (98.41, 97.54, 98.76, 99.78, 84.47, 100.00),
    "bd3": (89.17, 87.28, 90.69, 92.65, 72.04, 97.02),
    "bd4": (83.85, 81.19, 84.12, 87.43, 59.43, 96.57),
    "pd1": (93.89, 93.26, 95.04, 95.98, 82.99, 98.35),
    "pd2": (87.18, 85.36, 88.21, 90.12, 81.22, 96.58),
    "pd3": (82.45, 79.43, 84.67, 88.41, 72.24, 95.83),
    "pd4": (73.76, 72.89, 75.03, 77.93, 61.85, 93.68),
}
"""Table 6: mean accuracy, in the order of METHODS."""

LABEL_COUNTS = (10, 15, 20, 25, 30)
"""Figure 8."""
