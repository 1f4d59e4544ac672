"""The Python calls show their options as keywords, and their messages name keywords."""

import inspect
import pickle
import re

import pytest
import torch
import typer
from helpers import trajectory

import eddycast as ec
from eddycast.cli.commands import app
from eddycast.core.errors import about, naming_flags
from eddycast.model.surrogate import Surrogate

CALLS = [getattr(ec, name) for name in ec.__all__ if name.islower()]
COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("call", [*CALLS, Surrogate(None, None, {}).sample])
def test_every_keyword_has_a_type_and_a_sentence(call):
    parameters = inspect.signature(call).parameters
    described = dict(
        re.findall(r"^ +\**(\w+): (.*?)(?=\n +\**\w+: |\Z)", call.__doc__, re.M | re.S)
    )
    assert "options" not in parameters
    assert "--" not in call.__doc__
    for keyword, parameter in parameters.items():
        assert parameter.annotation is not parameter.empty
        assert re.fullmatch(r"[A-Z].*\.\s*", described[keyword], re.S), keyword


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_a_keyword_of_the_call(name):
    own = {"config", "assignments", "as_json", *(("preset", "seed") if name == "compare" else ())}
    flags = {flag.name for flag in COMMANDS[name].params} - own
    assert flags <= inspect.signature(getattr(ec, name)).parameters.keys()


def test_the_defaults_in_a_signature_are_those_that_apply():
    parameters = inspect.signature(ec.inspect).parameters
    defaults = {name: x.default for name, x in parameters.items() if name != "source"}
    assert (defaults["clock"], defaults["frames"]) == (True, ":")
    data = trajectory()
    expected = ec.inspect(data)
    assert ec.inspect(data, **defaults) == ec.inspect(data, **dict.fromkeys(defaults)) == expected


def test_a_misspelt_keyword_gets_the_nearest():
    with pytest.raises(ec.InputError, match="did you mean 'history'"):
        ec.open(trajectory(), histroy=2)


def test_a_model_with_its_own_network_is_loaded_and_sampled_by_keyword(tmp_path):
    def build(in_channels, out_channels):
        return torch.nn.Conv2d(in_channels, out_channels, 1)

    data, path = trajectory(), tmp_path / "m.safetensors"
    drawn = ec.train(data, network=build, steps=1, calibrate=False, output=path).sample(data)
    assert ec.load(path, network=build).sample(data).u.equals(drawn.u)
    assert ec.sample(path, data, network=build).u.equals(drawn.u)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("pass --dims time,y,x or --dims k,y,x", 'pass dims="time,y,x" or dims="k,y,x"'),
        (
            "pass --resume, or --force to start over",
            "pass resume=True, or force=True to start over",
        ),
        ("set --max-lead, or use fewer --frames", "set `max_lead`, or use fewer `frames`"),
        ("--history needs even time steps", "`history` needs even time steps"),
        ("pass --start 3 or later", "pass start=3 or later"),
        ("train with --lead all", 'train with lead="all"'),
        ("pass --symmetries ''", "pass symmetries=''"),
        ("pass --parameters Re=VALUE", 'pass parameters="Re=VALUE"'),
        ("pass --set scratch=FOLDER", 'pass scratch="FOLDER"'),
        ("the model in --from: it differs", "the model in `start_from`: it differs"),
        ("the run's --seed and the file's", "the run's `seed` and the file's"),
        ("a/--force and --dims.nc and b--grid and --split/c", None),
        ("unknown field 'u --force v'", None),
    ],
)
def test_a_message_names_keywords_in_python_and_flags_in_a_command(written, shown):
    error = pickle.loads(pickle.dumps(ec.InputError(written)))
    assert str(error) == str(ec.InputWarning(written)) == (shown or written)
    with naming_flags():
        assert str(error) == written


def test_the_file_that_an_error_is_about_keeps_its_name():
    with pytest.raises(ec.InputError) as caught, about("my --force run"), about("my --force run"):
        raise ec.InputError("pass --force")
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == "my --force run: pass force=True"
    with naming_flags():
        assert str(error) == "my --force run: pass --force"
