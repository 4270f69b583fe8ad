"""The bundled demo: a simulated search for a resonance that decays to two muons."""

from pathlib import Path

#: Its paths are relative to the folder that `simulation.simulate` fills.
ANALYSIS = Path(__file__).with_name("analysis.yaml")
