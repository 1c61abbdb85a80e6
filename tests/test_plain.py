import pickle

from rota._cluster.messages import RunState
from rota._plain import from_plain, to_plain
from rota._supervisor.monitoring.pulse import Pulse


def test_plain_data_names_no_class_of_rotas_as_the_other_end_of_a_link_may_lack_it():
    state = RunState(0, 0, None, pulse=Pulse.UNKNOWN)
    assert b"rota" not in pickle.dumps(to_plain(state))
    assert from_plain(RunState, to_plain(state)).pulse is Pulse.UNKNOWN
