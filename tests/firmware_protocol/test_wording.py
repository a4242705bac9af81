import pytest

from firmware_protocol.messages import Checkup, Range
from firmware_protocol.wording import checkup_lines


@pytest.mark.parametrize(
    ("loose", "ending"),
    [(("SB-1",), "already looks loose."), (("SB-1", "JB-3"), "already look loose.")],
)
def test_an_unscored_checkup_names_one_loose_part_or_several(loose, ending):
    checkup = Checkup(
        id="c", range=Range("r", 0, 1), verdict="no-baseline", health=None, loose=loose, at=0
    )
    assert checkup_lines(checkup)[1].endswith(ending)
