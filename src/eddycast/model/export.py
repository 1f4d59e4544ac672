"""One step of a model as an ONNX file, from physical units to physical units."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from eddycast.core.errors import InputError
from eddycast.core.files import replacing
from eddycast.integrators import SAMPLERS, Sampler
from eddycast.methods.regression import Regression
from eddycast.model.model import Model
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated

# Each step adds a copy of the network's graph, which takes seconds to trace.
MAX_EXPORTED_STEPS = 32


class Step(nn.Module):
    """It is `Model.step` on plain tensors, of which it takes only those that the model uses."""

    def __init__(self, model: Model, sampler: Sampler | None, steps: int) -> None:
        super().__init__()
        self.model, self.sampler, self.steps = model, sampler, steps
        schema, space = model.schema, model.layout.shape
        self.shapes = {
            "history": (schema.history, len(schema.inputs.fields), *space),
            "static": (len(schema.static), *space),
            "scalars": (len(schema.scalars),),
            "forcing": (len(schema.forcing), *space),
            "dates": (schema.history + 1, 3 * bool(schema.clock)),
            "noise": (len(schema.outputs.fields), *space),
            "perturbation": (model.gain_count,),
        }
        self.names = [name for name, shape in self.shapes.items() if all(shape)]
        if isinstance(model.options.method, Regression):
            self.names.remove("noise")

    def forward(self, inputs: list[Tensor]) -> Tensor:
        given, size = dict(zip(self.names, inputs, strict=True)), inputs[0].shape[0]
        history, static, scalars, forcing, dates, noise, perturbation = (
            given[name] if name in given else torch.zeros(size, *shape)
            for name, shape in self.shapes.items()
        )
        batch = Batch(
            Compensated(history),
            Compensated(static),
            Compensated(scalars[:, None]),
            forcing=Compensated(forcing[:, None]) if "forcing" in given else None,
            dates=Compensated(dates) if "dates" in given else None,
        )
        kept = perturbation if "perturbation" in given else None
        return self.model.step(batch, lambda _: noise, self.sampler, self.steps, kept).state.value


def export_step(model: Model, path: Path, sampler: str | None, steps: int | None) -> None:
    """Write the step of a model that is on the CPU in float32. None means the method's own."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError("export needs the extra export; pip install 'eddycast[export]'")
    method = model.options.method
    sampler, steps = sampler or method.sampler, steps or method.sampler_steps
    method.check_sampler(sampler, steps)
    scheme = SAMPLERS.get(sampler or "")
    if scheme and (scheme.adaptive or scheme.stochastic or steps > MAX_EXPORTED_STEPS):
        raise InputError(
            f"{steps} steps of {sampler} cannot be exported, but only up to {MAX_EXPORTED_STEPS} "
            "fixed steps with no further noise; pass --sampler ab2 --steps 16"
        )
    step = Step(model, scheme, steps).eval()
    program = _traced(step)
    shape = program.model.graph.inputs[0].shape
    if shape is not None and shape.is_static(0):
        raise InputError("the network fixes its batch size; use x.shape[0] there, and not len(x)")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(_metadata(step))
    with replacing(path) as draft:
        draft.write_bytes(program.model_proto.SerializeToString())


def _traced(step: Step) -> torch.onnx.ONNXProgram:
    # A batch of one would be taken for a constant.
    examples = [torch.ones(2, *step.shapes[name]) for name in step.names]
    batch, logger = torch.export.Dim("batch"), logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # its remarks concern torch's own workings
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                step,
                (examples,),
                input_names=step.names,
                output_names=["state"],
                dynamic_shapes=([{0: batch} for _ in examples],),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"torch cannot export this network to ONNX: {cause:.200}") from error
    finally:
        logger.setLevel(level)
    assert program is not None
    return program


def _metadata(step: Step) -> dict[str, str]:
    """Return JSON texts of each tensor's channels with their units, the axes, lead and growth."""
    schema, dispersion = step.model.schema, step.model.dispersion
    channels = {
        "history": schema.inputs.fields,
        "static": schema.static,
        "forcing": schema.forcing,
        "state": schema.outputs.fields,
    }
    entries = {
        **{
            key: [{"name": x.name, "units": x.units} for x in fields]
            for key, fields in channels.items()
        },
        "scalars": [{"name": name} for name in schema.scalars],
        "axes": [axis.model_dump() for axis in schema.outputs.axes],
        "lead": schema.lead.model_dump(),
        "clock": schema.clock and schema.clock.model_dump(),
        "growth": {
            key: getattr(dispersion, key) for key in ("power", "until", "fades_after", "memory")
        },
    }
    return {key: json.dumps(entry) for key, entry in entries.items()}
