"""Trains the detector's network on simulated printers."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainer.detector.examples import Examples, ExampleTable, Variation, inputs_of
from trainer.detector.network import HIDDEN, Motion, Network, Scores, Sweeps
from trainer.learning.network import Sparsity, SSAESoftmax, pretrain

STEPS = 6000
"""Four times as many fit the training printers better, and catch fewer faults on others."""
_CONTEXTS, _CHECKUPS = 160, 24
"""In one batch."""
_PRETRAINING_ROWS, _PRETRAINING_STEPS = 1500, 300
_REDRAW_STEPS = 50
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.05
_TAIL_WEIGHT = 1.0
_HARD_FACTOR = 10.0
"""A healthy example that last passed for a fault is drawn this many times more often."""
_HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
_HEALTHY_ODDS = 20.0
"""How much likelier health is in use than in training. It moves probabilities, and no alert."""


def score(
    network: Network,
    table: ExampleTable,
    baselines: ExampleTable,
    generator: torch.Generator,
    how: Variation,
) -> Scores:
    motion, sweeps, swept = inputs_of(table, baselines, generator, how)
    inputs, code = network.band_inputs(motion), torch.zeros(1, 1, HIDDEN)
    sweep_inputs = None if sweeps is None else network.sweep_inputs(sweeps)
    # The features need full precision, but the encoders train as well at half, and twice as fast.
    with torch.autocast("cpu", torch.bfloat16, enabled=network.training and _HAS_BFLOAT16):
        if sweeps is not None and sweep_inputs is not None:
            code = network.encode_sweeps(sweep_inputs, sweeps.resonance) * swept[:, None, None]
        return network.forward(inputs, motion.setting, code)


def loss_of(scores: Scores, severity: Tensor) -> Tensor:
    present = (severity > 0).float()
    classes = torch.cat([1 - present.amax(dim=1, keepdim=True), present], dim=1)
    classes /= classes.sum(dim=1, keepdim=True)
    naming = functional.cross_entropy(scores.logits, classes, reduction="none")
    # One false alert in hundreds of hours is decided by the few healthy examples that look worst.
    naming = naming + _TAIL_WEIGHT * classes[:, 0] * naming.square()
    parts = present[:, :-1]
    each = functional.binary_cross_entropy_with_logits(scores.loose, parts, reduction="none")
    error = (scores.severity + 0.1).log() - (severity[:, :-1] + 0.1).log()
    return (naming + 0.5 * each.sum(dim=1) + 0.5 * (error.abs() * parts).sum(dim=1)).mean()


def pretrain_encoders(network: Network, examples: Examples, generator: torch.Generator) -> None:
    """Start the lower encoders as stacked sparse auto-encoders of the features, with no labels."""

    def start(encoder: nn.Linear, inputs: Tensor) -> None:
        single = SSAESoftmax(inputs.shape[1], [encoder.out_features], 1, generator, torch.relu)
        shape = (_PRETRAINING_STEPS, _CONTEXTS)
        batches = partial(torch.randint, len(inputs), shape, generator=generator)
        optimiser = partial(torch.optim.Adam, lr=_LEARNING_RATE)
        pretrain(single, inputs, batches, optimiser, Sparsity(), generator)
        encoder.load_state_dict(single.encoders[0].state_dict())

    def sample(table: ExampleTable) -> tuple[Motion, Sweeps | None, Tensor]:
        rows = torch.randint(len(table), (_PRETRAINING_ROWS,), generator=generator)
        return inputs_of(table[rows], examples.baselines, generator, Variation())

    bands = network.band_inputs(sample(examples.contexts)[0])
    start(network.band_encoder, bands.flatten(0, 2))
    codes = network.band_encoder(bands).detach().relu()
    start(network.motion_encoder, codes.transpose(1, 2).flatten(2).flatten(0, 1))
    sweeps = sample(examples.checkups)[1]
    assert sweeps is not None
    start(network.sweep_band_encoder, network.sweep_inputs(sweeps).flatten(0, 2))


def fit(examples: Examples, seed: int = 0, steps: int = STEPS, pretrained: bool = True) -> Network:
    torch.manual_seed(seed)
    generator = torch.Generator().manual_seed(seed)
    network = Network()
    if pretrained:
        pretrain_encoders(network, examples, generator)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, steps, pct_start=0.05, anneal_strategy="linear"
    )
    tables = ((examples.contexts, _CONTEXTS), (examples.checkups, _CHECKUPS))
    chances = [torch.ones(len(table)) for table, _ in tables]
    drawn: list[Tensor] = []
    for step in range(steps):
        if step % _REDRAW_STEPS == 0:
            drawn = [
                torch.multinomial(own, _REDRAW_STEPS * count, True, generator=generator).view(
                    -1, count
                )
                for own, (_, count) in zip(chances, tables, strict=True)
            ]
        optimiser.zero_grad()
        for (table, count), own, batches in zip(tables, chances, drawn, strict=True):
            rows = batches[step % _REDRAW_STEPS]
            batch = table[rows]
            scores = score(network, batch, examples.baselines, generator, Variation())
            doubt = 1 - scores.logits.detach().softmax(dim=1)[:, 0]
            own[rows] = 1 + _HARD_FACTOR * doubt.square() * (batch.severity.sum(dim=1) == 0)
            loss = loss_of(scores, batch.severity)
            torch.autograd.backward(loss * (count / _CONTEXTS) ** 0.5)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        schedule.step()
    network.healthy_logit.fill_(math.log(_HEALTHY_ODDS))
    return network.eval().requires_grad_(False)
