"""What is idle, against what a waiting job needs, in words."""

from rota._model.shortfalls import Shortfall
from rota._model.units import counted, format_memory
from rota._scheduler.fleet import Fleet
from rota._scheduler.search import open_seats
from rota._scheduler.shortfalls import roomy_nodes, shortfall_of
from rota._scheduler.slots import describe_slots
from rota._scheduler.state import Form, Part


def describe_room(fleet: Fleet, form: Form) -> tuple[str, Shortfall | None]:
    if open_seats(fleet, form, fleet.up):
        return "There is room for it now, but that is kept for other jobs.", None
    if form.cuts:
        return describe_slots(fleet, form, form.cuts), None
    several, shortfall = len(form.parts) > 1, shortfall_of(fleet, form)
    lacks = (_lack(fleet, part, part.role.name * several) for part in form.parts)
    lack = next(filter(None, lacks), None)
    if lack is None and fleet.open_gpus < form.gpus:
        lack = _too_few("It", counted(form.gpus, "GPU"), fleet.open_gpus)
    if lack:
        return f"{lack} {shortfall.describe()}" if shortfall and shortfall.idle else lack, shortfall
    vaguely = "not so that all its roles fit together" if several else "not where its rules allow"
    return f"Enough GPUs are idle, but {shortfall.clause() if shortfall else vaguely}.", shortfall


def _too_few(who: str, wanted: str, idle: int) -> str:
    return f"{who} needs {wanted} and {idle or 'none'} {'is' if idle == 1 else 'are'} idle."


def _lack(fleet: Fleet, part: Part, role: str) -> str | None:
    """What a role would be short of even if it had no rules."""
    need, who = part.needs[-1], f"role {role}" if role else "it"
    gpus = part.role.gpus + (part.count - part.role.nodes) * need.gpus
    idle = sum(node.open for node in fleet.members(fleet.bits.at_least(fleet.open, 1) & part.eligible))
    if idle < gpus:
        wanted = counted(gpus, "GPU") + ", spares included," * bool(part.role.spares)
        return _too_few(who[0].upper() + who[1:], wanted, idle)
    for each, count in ((need.gpus, part.count), (part.need.gpus, part.needs.count(part.need))):
        nodes = fleet.bits.at_least(fleet.open, each) & part.eligible & fleet.up
        if (roomy := nodes.bit_count()) < count:
            have = f"only {roomy} of the {part.count} nodes {who} needs {'has' if roomy == 1 else 'have'}"
            return f"{counted(idle, 'GPU')} are idle, but {have if roomy else 'no node has'} {each}."
        if all((nodes & pool).bit_count() < count for pool in part.pools):
            return "Enough GPUs are idle, but not of one type."
    if (need.cpus or need.memory) and roomy_nodes(fleet, part, in_an_island=False).bit_count() < part.count:
        host = [counted(need.cpus, "CPU")] * bool(need.cpus)
        host += [f"{format_memory(need.memory)} of memory"] * bool(need.memory)
        beside = " beside its GPUs" if need.gpus else ""
        return f"{'No node has' if part.count == 1 else 'Too few nodes have'} {' and '.join(host)} left{beside}."
    return None
