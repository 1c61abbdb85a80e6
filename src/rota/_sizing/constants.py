"""The step model's constants. docs/reference/sizing-model.md explains each; benchmarks/sizing.py fits them again."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Constants:
    # Fitted to measured training steps.
    activation_passes: float = 66.0  # times that a layer's forward pass moves its input's size through memory
    score_passes: float = 7.2  # the same for the attention scores, when attention is not fused
    attention_intensity: float = 79.0  # FLOPs of fused attention for each byte that it waits for from memory
    straggling: float = 0.011  # what waiting for the slowest card adds to compute, for each doubling of the cards
    overlap: float = 0.92  # of the traffic that could hide behind compute, the share that does
    gather_share: float = 0.036  # of its memory bandwidth, what a card can give to gathering a layer over the network
    full_speed_ring: float = 75.0  # cards beyond which such a gather slows in proportion
    long_ring_slowdown: float = 4.3  # the most that it slows by

    # Read from published benchmarks of cards and collectives.
    peak_share: float = 0.8  # the best matrix rate over the vendor's peak, for a card with no measured one
    bus_efficiency: float = 0.8  # nccl-tests bus bandwidth over the link's rate
    network_efficiency: float = 0.9  # the same with RDMA
    tcp_efficiency: float = 0.5  # the same without
    bus_latency_s: float = 3e-6  # for each hop of a collective
    network_latency_s: float = 10e-6
    tcp_latency_s: float = 50e-6

    # Set by a pilot.
    compute_scale: float = 1.0  # multiplies every compute time
    traffic_scale: float = 1.0  # multiplies every collective's time


DEFAULT_CONSTANTS = Constants()
