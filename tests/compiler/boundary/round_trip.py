"""Has the tests run each plan as a later process would have it, and never one that another test has left."""

import contextlib
import json

from lantern.api import dispatch, versions
from lantern.api.history import StoredDecisions, write_decisions
from lantern.compiler.boundary.encoding import Encoder
from lantern.compiler.boundary.linking import Linker, Writer
from lantern.compiler.boundary.literals import NotStorable


def stage_everything(patch):
    patch.setattr(dispatch, "_load_or_build", _build_and_link)


def _build_and_link(function, given, recall, inputs_overlap, backend):
    built = versions.build(function, given, inputs_overlap, recall, backend)
    with contextlib.suppress(NotStorable):
        writer = Writer(built.plan, function)
        linked = Linker(json.loads(json.dumps(writer.data)), function, given, recall)
        learnt = write_decisions(built.decisions, Encoder(writer.symbols, None))
        return built._replace(plan=linked.plan, decisions=StoredDecisions(learnt, linked.decoder))
    return built
