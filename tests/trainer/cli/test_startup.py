"""Short commands start quickly because they import no library that takes long to load."""

import subprocess
import sys


def test_labelling_status_and_files_import_nothing_heavy():
    workflows = ", ".join(f"trainer.workflows.{name}" for name in ("label", "status", "files"))
    command = [sys.executable, "-c", f"import sys, {workflows}; print(*sys.modules)"]
    loaded = subprocess.check_output(command, text=True).split()
    assert "trainer.workflows.label" in loaded
    assert not {"onnx", "torch", "scipy", "sklearn"} & set(loaded)
