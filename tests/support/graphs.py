"""Tiny model files, both good and faulty, for testing how models reach a rig."""

import functools
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest

from firmware_protocol.channels import CHANNELS, UNITS
from firmware_protocol.model_file import CARD_KEY, IR_VERSION, OPSET, ModelCard, Thresholds

# `level` is zero for a still sensor. `wild` is 1 only for inputs larger than the smoke test's.
_GRAPH = """
<ir_version: {ir}, opset_import: ["" : {opset}]>
tiny (float[n, 12, 45] window) => (float[n, 2] probabilities, float[n] familiarity)
<int64[2] axes = {{1, 2}}, int64[1] last = {{1}}, float[2] logits = {{{logits}}},
 float zero = {{0}}, float hot = {{20000}}, int32 lowest = {{-2147483648}}, int32 one = {{1}},
 int32 two = {{2}}, float[1] table = {{0}}>
{{
    size = Abs(window)
    level = ReduceMax<keepdims = 0>(size, axes)
    nothing = Mul(level, zero)
    column = Unsqueeze(nothing, last)
    scores = Add(column, logits)
    probabilities = Softmax(scores)
    is_wild = Greater(level, hot)
    wild = Cast<to = 6>(is_wild)
    {familiarity}
}}
"""
# Dividing the lowest integer by -1 overflows, which raises SIGFPE on x86.
_OVERFLOW = """
    twice = Mul({trigger}, two)
    divisor = Sub(one, twice)
    quotient = Div(lowest, divisor)
    real = Cast<to = 1>(quotient)
    familiarity = Mul(real, zero)
"""
FAMILIARITY = {
    "sound": "familiarity = Identity(nothing)",
    "nan": "familiarity = Div(nothing, nothing)",
    "nan-when-moving": "less = Neg(level)\nfamiliarity = Sqrt(less)",
    "crashes": "blank = Mul(wild, wild)\nalways = Max(blank, one)"
    + _OVERFLOW.format(trigger="always"),
    "crashes-when-wild": _OVERFLOW.format(trigger="wild"),
    "fails-when-wild": "familiarity = Gather(table, wild)",
}
WILD_COUNT = 30000
"""A magnetic reading large enough to trigger the `when-wild` models."""


def tiny_model(kind="sound", *, says="normal", name=0, ir=IR_VERSION, padding=0):
    """A model that gives the state `says` for every window. Each `name` makes a different file."""
    logits = "9, 0" if says == "normal" else "0, 9"
    text = _GRAPH.format(logits=logits, ir=ir, opset=OPSET, familiarity=FAMILIARITY[kind])
    model = onnx.parser.parse_model(text)
    model.doc_string = f"{name} {np.random.default_rng(name).bytes(padding // 2).hex()}"
    card = ModelCard(
        states=("normal", "JB-1"),
        channels=CHANNELS,
        units=tuple(UNITS[name] for name in CHANNELS),
        window=45,
        rate_hz=100.0,
        thresholds=Thresholds(unknown_below=-1.0),
    )
    onnx.helper.set_model_props(model, {CARD_KEY: card.to_json()})
    return model.SerializeToString()


@functools.cache
def _overflow_crashes():
    program = "import sys; from edge.pipeline import Model; Model(sys.stdin.buffer.read())"
    child = subprocess.run(
        [sys.executable, "-c", program], input=tiny_model("crashes"), capture_output=True
    )
    return child.returncode < 0


def need_a_crash():
    if not _overflow_crashes():
        pytest.skip("integer overflow does not crash ONNX Runtime on this machine")
