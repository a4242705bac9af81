"""The kinds of delta printer that people own. Each pair is a range that printers are drawn from."""

from dataclasses import dataclass

Range = tuple[float, float]


@dataclass(frozen=True)
class Family:
    rod_mm: Range
    bed_radius_mm: Range
    height_mm: Range
    max_velocity_mm_s: Range
    acceleration_mm_s2: Range
    resonance_hz: Range
    """The usual range. One printer in five is drawn from a wider one."""
    frame_kg: Range
    """The part of the frame's mass that moves when it sways."""
    direct_drive_share: float
    shaped_share: float


FAMILIES = {
    "kossel": Family(
        rod_mm=(255, 400),
        bed_radius_mm=(110, 150),
        height_mm=(300, 450),
        max_velocity_mm_s=(150, 500),
        acceleration_mm_s2=(1000, 5000),
        resonance_hz=(26, 58),
        frame_kg=(2, 7),
        direct_drive_share=0.2,
        shaped_share=0.5,
    ),
    "q5": Family(
        rod_mm=(205, 230),
        bed_radius_mm=(95, 105),
        height_mm=(190, 220),
        max_velocity_mm_s=(120, 500),
        acceleration_mm_s2=(1500, 10000),
        resonance_hz=(24, 58),
        frame_kg=(2, 6),
        direct_drive_share=0.15,
        shaped_share=0.65,
    ),
    "sr": Family(
        rod_mm=(280, 325),
        bed_radius_mm=(125, 135),
        height_mm=(310, 370),
        max_velocity_mm_s=(200, 500),
        acceleration_mm_s2=(2000, 8000),
        resonance_hz=(24, 58),
        frame_kg=(3, 9),
        direct_drive_share=0.25,
        shaped_share=0.65,
    ),
    "v400": Family(
        rod_mm=(335, 355),
        bed_radius_mm=(145, 152),
        height_mm=(390, 420),
        max_velocity_mm_s=(400, 600),
        acceleration_mm_s2=(3000, 15000),
        resonance_hz=(30, 60),
        frame_kg=(4, 11),
        direct_drive_share=0.9,
        shaped_share=0.9,
    ),
    "s1": Family(
        rod_mm=(330, 390),
        bed_radius_mm=(130, 165),
        height_mm=(330, 430),
        max_velocity_mm_s=(600, 1200),
        acceleration_mm_s2=(10000, 40000),
        resonance_hz=(34, 60),
        frame_kg=(7, 20),
        direct_drive_share=1.0,
        shaped_share=0.95,
    ),
    "predator": Family(
        rod_mm=(400, 450),
        bed_radius_mm=(170, 190),
        height_mm=(420, 470),
        max_velocity_mm_s=(120, 300),
        acceleration_mm_s2=(500, 4000),
        resonance_hz=(19, 45),
        frame_kg=(5, 14),
        direct_drive_share=0.3,
        shaped_share=0.35,
    ),
    "small": Family(
        rod_mm=(170, 215),
        bed_radius_mm=(60, 100),
        height_mm=(120, 220),
        max_velocity_mm_s=(80, 500),
        acceleration_mm_s2=(1000, 20000),
        resonance_hz=(42, 85),
        frame_kg=(1.5, 5),
        direct_drive_share=0.25,
        shaped_share=0.55,
    ),
}
