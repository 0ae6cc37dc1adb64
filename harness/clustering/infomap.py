"""Two-level directed Infomap (Rosvall and Bergstrom, 2008): the modules that shorten a random walk's description."""

import math
from collections import defaultdict

import numpy as np
from scipy.sparse import coo_array, csr_array

_TELEPORT = 0.15
_LEAST_GAIN = 1e-10


def infomap(links: np.ndarray, weights: np.ndarray, nodes: int, seed: int) -> np.ndarray:
    """Each node's module, numbered from 0. `links` has a row of source and target for each positive weight."""
    modules, length = np.arange(nodes), math.inf
    if not len(links):
        return modules
    flows, random = link_flows(links, weights, nodes), np.random.default_rng(seed)
    while True:
        modules = _moved(flows, modules, random)
        while (joined := _moved(_between(flows, modules), np.arange(modules.max() + 1), random)).max() < modules.max():
            modules = joined[modules]
        before, length = length, code_length(flows, modules)
        if length > before - _LEAST_GAIN:
            return modules


def link_flows(links: np.ndarray, weights: np.ndarray, nodes: int) -> csr_array:
    """The share of a walk's steps that take each link. Teleports go by outgoing weight, and are not counted."""
    sources, targets = links.T
    outgoing = np.bincount(sources, weights, nodes)
    steps = csr_array((weights / outgoing[sources], (sources, targets)), shape=(nodes, nodes))
    visits = landing = outgoing / outgoing.sum()
    for _ in range(math.ceil(math.log(1e-14) / math.log(1 - _TELEPORT))):
        walked = (1 - _TELEPORT) * (visits @ steps)
        visits = walked + (1 - walked.sum()) * landing
    flows = csr_array(steps * visits[:, None])
    return flows / flows.sum()


def code_length(flows: csr_array, modules: np.ndarray) -> float:
    """The map equation, in bits for each step."""
    entering, leaving, within = _totals(_between(flows, modules))
    of_modules = sum(map(_module_bits, entering, leaving, within))
    return _bits(entering.sum()) + of_modules - sum(map(_bits, flows.sum(axis=0)))


def _bits(share: float) -> float:
    return share * math.log2(share) if share > 0 else 0.0


def _module_bits(entering: float, leaving: float, within: float) -> float:
    return _bits(leaving + within) - _bits(entering) - _bits(leaving)


def _between(flows: csr_array, modules: np.ndarray) -> csr_array:
    links, count = coo_array(flows), modules.max() + 1
    return csr_array((links.data, (modules[links.row], modules[links.col])), shape=(count, count))


def _totals(flows: csr_array) -> np.ndarray:
    """For each node: the flow from the others, the flow to them, and all the flow that ends in it."""
    arriving, own = flows.sum(axis=0), flows.diagonal()
    return np.stack([arriving - own, flows.sum(axis=1) - own, arriving])


def _moved(flows: csr_array, start: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Move single nodes to the linked module that shortens the code most, until none moves."""
    both_ways = (flows + flows.T).tolil()
    both_ways.setdiag(0)
    of_nodes, of_modules = _totals(flows).T.tolist(), _totals(_between(flows, start)).T.tolist()
    modules, entering = start.tolist(), sum(totals[0] for totals in of_modules)
    has_moved = True
    while has_moved:
        has_moved = False
        for node in random.permutation(len(modules)).tolist():
            exchanged: dict[int, float] = defaultdict(float)
            for other, flow in zip(both_ways.rows[node], both_ways.data[node], strict=True):
                exchanged[modules[other]] += flow
            home = modules[node]
            at_home = exchanged.pop(home, 0.0)
            left = _with_node(of_modules[home], of_nodes[node], at_home, -1)
            of_leaving = _module_bits(*left) - _module_bits(*of_modules[home]) - _bits(entering)
            best, least = None, -_LEAST_GAIN
            for module, flow in exchanged.items():
                joined = _with_node(of_modules[module], of_nodes[node], flow, 1)
                change = _module_bits(*joined) - _module_bits(*of_modules[module]) + _bits(entering + at_home - flow)
                if of_leaving + change < least:
                    best, least = (module, joined, flow), of_leaving + change
            if best:
                module, of_modules[module], flow = best
                of_modules[home], modules[node], entering, has_moved = left, module, entering + at_home - flow, True
    return np.unique(modules, return_inverse=True)[1]


def _with_node(module: list[float], node: list[float], exchanged: float, sign: int) -> list[float]:
    """A module's totals once the node has joined it, or with a `sign` of −1 has left it."""
    crossing = [module[side] + sign * (node[side] - exchanged) for side in (0, 1)]
    return [*crossing, module[2] + sign * node[2]]
